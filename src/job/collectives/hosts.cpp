#include "job/collectives/hosts.hpp"

#include <bit>
#include <unordered_map>

#include "job/network.hpp"

namespace farside::job {

Hosts::Hosts(const TeamResources& resources, PeRange pes, std::uint64_t name)
    : resources_(resources), pes_(pes), name_(name), messages_(resources.network) {
    std::vector<bool> seen(static_cast<std::size_t>(std::max(pes.at(0), pes.at(pes.size - 1))) + 1);
    for (int rank = 0; rank < pes.size; ++rank) {
        const auto host = static_cast<std::size_t>(resources.host_of(pes.at(rank)));
        if (!seen[host]) leaders_.push_back(pes.at(rank));
        seen[host] = true;
    }
    mine_ = host_of_pe(resources.pe);
}

int Hosts::host_of_pe(int pe) const {
    const auto leader = std::ranges::find(leaders_, resources_.host_of(pe), resources_.host_of);
    return static_cast<int>(leader - leaders_.begin());
}

std::vector<std::vector<int>> Hosts::ranks() const {
    std::unordered_map<int, std::size_t> numbers;
    std::vector<std::vector<int>> by_host(leaders_.size());
    for (int rank = 0; rank < pes_.size; ++rank) {
        const auto host = numbers.try_emplace(resources_.host_of(pes_.at(rank)), numbers.size());
        by_host[host.first->second].push_back(rank);
    }
    return by_host;
}

void Hosts::post(int pe, ByteView message, bool urgent) {
    rma::Inbox::seal(message, envelope_);
    messages_.post_message(pe, name_ + static_cast<std::uint64_t>(resources_.pe), envelope_,
                           urgent);
}

void Hosts::send(int pe, ByteView message) {
    post(pe, message, !parting_);
    // A PE that has had its last message may be gone before we could ask for the ack.
    if (parting_) messages_.begin_flush();
}

Blob Hosts::receive(int pe) {
    messages_.push();
    rma::Inbox& inbox = resources_.network->inbox();
    Waiter& waiter = resources_.waiter;
    std::optional<Blob> message;
    std::uint64_t seen = 0;
    const auto ended = [&] {
        if (const std::uint64_t deliveries = inbox.deliveries(); deliveries != seen) {
            seen = deliveries;
            message = inbox.try_take(name_ + static_cast<std::uint64_t>(pe));
        }
        return message || messages_.has_failed();
    };
    waiter.wait(ended, [&](int other) { return other == pe && (!parting_ || waiter.is_gone(pe)); });
    if (!message) messages_.check();
    return std::move(message).value_or(Blob());
}

// A power of two of the hosts merge. Each of the others lets the host before it stand in.
Blob Hosts::combine(Blob value, const Merge& merge) {
    const auto size = static_cast<int>(std::bit_floor(leaders_.size()));
    const int extra = count() - size;
    const bool paired = mine_ < 2 * extra;
    if (paired && mine_ % 2 == 1) {
        send(leader_pe(mine_ - 1), value);
        return receive(leader_pe(mine_ - 1));
    }
    if (paired) merge(value, receive(leader_pe(mine_ + 1)));
    const Circle circle{size, extra, paired ? mine_ / 2 : mine_ - extra};
    // When PEs share cores, every message takes time from another PE.
    if (resources_.any_crowded && size > 2 && !parting_) {
        merge_by_tree(circle, value, merge);
    } else {
        merge_by_doubling(circle, value, merge);
    }
    if (paired) send(leader_pe(mine_ + 1), value);
    return value;
}

void Hosts::merge_by_doubling(const Circle& circle, Blob& value, const Merge& merge) {
    for (int distance = 1; distance < circle.size; distance *= 2) {
        const int partner = circle.me ^ distance;
        const int pe = leader_in(circle, partner);
        send(pe, value);
        Blob theirs = receive(pe);
        if (partner < circle.me) std::swap(value, theirs);
        merge(value, theirs);
    }
}

// Up and down a tree of radix 4. It has as many steps as doubling and merges the same pairs, but
// takes 2 n messages instead of n log n.
void Hosts::merge_by_tree(const Circle& circle, Blob& value, const Merge& merge) {
    const auto child = [&](int offset) { return leader_in(circle, circle.me + offset); };
    int span = 1;
    for (; span < circle.size && circle.me % (4 * span) == 0; span *= 4) {
        merge(value, receive(child(span)));
        if (2 * span == circle.size) continue;
        Blob upper = receive(child(2 * span));
        merge(upper, receive(child(3 * span)));
        merge(value, upper);
    }
    if (circle.me != 0) {
        const int parent = leader_in(circle, circle.me - (circle.me % (4 * span)));
        send(parent, value);
        value = receive(parent);
    }
    while ((span /= 4) != 0) {
        for (int offset = span; offset < std::min(4 * span, circle.size); offset += span)
            send(child(offset), value);
    }
}

// A binomial tree. The larger subtrees come first, since they have further to go.
Blob Hosts::spread(Blob value, int root_host) {
    const int position = (mine_ - root_host + count()) % count();
    const auto leader_at = [&](int other) { return leader_pe((root_host + other) % count()); };
    const int span =
        position == 0 ? static_cast<int>(std::bit_ceil(leaders_.size())) : position & -position;
    if (position != 0) value = receive(leader_at(position - span));
    for (int distance = span / 2; distance != 0; distance /= 2) {
        if (position + distance < count()) send(leader_at(position + distance), value);
    }
    return value;
}

// Whoever we told may close before its answer is out, so a lost answer is no failure.
void Hosts::finish_parting() {
    const Clock::time_point deadline = Clock::now() + resources_.network->timeout();
    resources_.waiter.wait([&] { return messages_.idle() || Clock::now() > deadline; });
}

}  // namespace farside::job
