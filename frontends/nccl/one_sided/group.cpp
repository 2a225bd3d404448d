#include "nccl/one_sided/group.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "nccl/one_sided/contexts.hpp"

namespace farside::nccl {

// A handle has room for only part of an address, so the first round exchanges the whole.
Group::Group(Network& network, MeetingPoint& point, std::span<const Handle> handles,
             std::size_t rank)
    : network_(network),
      device_(point.device),
      box_(std::move(point.box)),
      rank_(static_cast<std::uint32_t>(rank)) {
    if (!box_) throw Error("that listener has made a group already; call listen again");
    rma::Engine& engine = network.engine();
    for (const Handle& handle : handles) {
        const Contact contact = Contact::unpack(handle, engine.own_address().rails[0]);
        members_.push_back({std::make_shared<Link>(engine, contact.address,
                                                   fmt::format("rank {}", members_.size()),
                                                   rma::Preference{device_, RailSet().set()}),
                            contact.box,
                            false,
                            {}});
    }
    Blob storage;
    Blob mine;
    Encoder{mine}(network.party(*box_, device_, storage));
    const std::vector<Blob> parties = all_gather(mine, Clock::now() + (30 * network.timeout()));
    deliver_messages();
    for (std::size_t other = 0; other < size(); ++other) {
        Party party;
        Decoder(parties[other], "introduction")(party);
        members_[other].link = network.link(device_, party);
    }
}

Link& Group::link_to(std::size_t rank) const {
    if (rank >= size()) throw Error("there is no rank {}; the group has {}", rank, size());
    return *members_[rank].link;
}

std::vector<Blob> Group::all_gather(ByteView mine, Clock::time_point deadline) {
    const std::uint64_t round = round_++;
    for (const Member& member : members_)
        member.link->send(member.box, Share{rank_, false, mine, round});
    std::vector<Blob> all;
    for (Member& member : members_) {
        const auto has_spoken = [&] {
            read_messages();
            return member.has_left || member.shares.contains(round);
        };
        while (!network_.engine().wait(has_spoken, Clock::now() + 10ms)) {
            // What a rank said before it was lost still counts.
            if (const Status status = member.link->status(); !status.ok() && !has_spoken())
                throw Error(status);
            if (Clock::now() > deadline)
                throw Error(
                    Fault::timed_out,
                    "rank {} has not connected within 30 times FARSIDE_TIMEOUT; see its log",
                    all.size());
        }
        auto share = member.shares.extract(round);
        if (!share) throw Error(Fault::unreachable, "{} has closed the group", member.link->name());
        all.push_back(std::move(share.mapped()));
    }
    return all;
}

void Group::read_messages() {
    while (const std::optional<ByteView> text = box_->take()) {
        const Message message = decode(*text);
        const auto* const share = std::get_if<Share>(&message);
        if (share == nullptr || share->rank >= size())
            throw Error(Fault::malformed,
                        "a message is from outside the group; give all ranks the same handles");
        Member& member = members_[share->rank];
        if (share->is_leaving) {
            member.has_left = true;
        } else {
            member.shares[share->round].assign(share->bytes.begin(), share->bytes.end());
        }
    }
}

// A link that is destroyed takes its unanswered messages with it.
void Group::deliver_messages() const {
    const Clock::time_point deadline = Clock::now() + network_.timeout();
    for (const Member& member : members_) {
        rma::Stream& messages = member.link->messages();
        const std::uint64_t mark = messages.begin_flush();
        network_.engine().wait([&] { return member.has_left || messages.has_finished(mark); },
                               deadline);
    }
}

void Group::leave() {
    read_messages();
    for (const Member& member : members_) {
        if (!member.has_left) member.link->send(member.box, Share{rank_, true, {}, round_});
    }
    deliver_messages();
}

// NCCL's kernels wait for this plugin, and a call of CUDA's could wait for them. So the CPU reaches
// a GPU only through GDRCopy.
std::shared_ptr<const LocalRegion> Group::expose(os::Bytes range,
                                                 const RegionOptions& options) const {
    return network_.engine().expose([&](Registrar& registrar) {
        if (options.type == MemoryType::host)
            return registrar.register_lasting(range, options, device_);
        Staging::of(options.device).prefer_windows(Staging::Windows::for_all);
        std::unique_ptr<LocalRegion> region = registrar.register_staged(range, options);
        if (!region->window && !range.empty())
            throw Error(Fault::unsupported,
                        "GDRCopy cannot map {} bytes at {}; check `gdrcopy_sanity`, and the size "
                        "of the GPU's BAR1",
                        range.size(), fmt::ptr(range.data()));
        return region;
    });
}

Window& Group::add_window(os::Bytes range, const std::function<RegionOptions()>& options) {
    Window window;
    Status failure;
    try {
        window.mine = expose(range, options());
    } catch (const Error& error) {
        failure = error.status();
    }
    const std::vector<Blob> keys = all_gather(
        failure.ok() ? ByteView(window.mine->packed_key) : ByteView(), Clock::time_point::max());
    if (!failure.ok()) throw Error(failure);
    for (std::size_t other = 0; other < size(); ++other) {
        if (keys[other].empty())
            throw Error(Fault::unreachable, "rank {} could not register its memory; see its log",
                        other);
        window.by_rank.push_back(link_to(other).unpack(keys[other]));
    }
    const std::scoped_lock lock(mutex_);
    return windows_.emplace_back(std::move(window));
}

void Group::remove_window(const Window& window) {
    std::list<Window> gone;  // it waits for peers, so it outlasts the lock
    const std::scoped_lock lock(mutex_);
    const auto found =
        std::ranges::find(windows_, &window, [](const Window& each) { return &each; });
    if (found == windows_.end()) throw Error("that memory is not registered with this group");
    for (Contexts* const contexts : contexts_) contexts->finish();
    gone.splice(gone.end(), windows_, found);
}

// A read of the GPU follows all writes to it, so any of its windows will do.
void Group::expose_to_kernels() {
    const std::scoped_lock lock(mutex_);
    for (const Window& window : windows_) {
        const LocalRegion& region = *window.mine;
        if (region.staging == nullptr || region.range.empty()) continue;
        Staging::Access access(*region.staging);
        access.follow_nics();
        std::byte unused{};
        access.read(&unused, region.range.data(), 1);
        access.finish();
        return;
    }
}

void Group::remember(Contexts& contexts) {
    const std::scoped_lock lock(mutex_);
    contexts_.push_back(&contexts);
}

void Group::forget(Contexts& contexts) {
    const std::scoped_lock lock(mutex_);
    std::erase(contexts_, &contexts);
}

}  // namespace farside::nccl
