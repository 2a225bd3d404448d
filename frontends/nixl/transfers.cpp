// Transfers and notifications.

#include "nixl/backend.hpp"
#include "rma/work_list.hpp"

namespace farside::nixl {

void Backend::stop(std::span<const Completion> transfers) const {
    std::vector<Completion> unfinished;
    for (const Completion& transfer : transfers) {
        if (transfer.test()) continue;
        transfer.cancel();
        unfinished.push_back(transfer);
    }
    for (const Completion& transfer : unfinished) {
        const Status status = transfer.wait(Deadline::max());
        if (status.fault != Fault::cancelled) report(status);
    }
}

// The target may never have heard of us, so our name goes before the text.
rma::Notice Backend::notice_for(const Peer& peer, const std::string& text) const {
    Blob bytes;
    Encoder{bytes}(agent_);
    append(bytes, text.data(), text.size());
    return {detail::inside(peer), bytes};
}

// It needs the lock.
Stream Backend::stream_for(Agent& agent, const RangeList& local) {
    if (local.ranges.empty()) return agent.notifications;
    const Region& near = look_up(local_, local.ranges[0].memory);
    const std::size_t worker = detail::Access::engine(engine_).worker_near(detail::inside(near));
    const auto known = agent.transfers.find(worker);
    if (known != agent.transfers.end()) return known->second;
    return agent.transfers.emplace(worker, engine_.new_stream(near)).first->second;
}

// NIXL gives the lists again with each post.
Code Backend::prepare(const Direction& /*direction*/, const RangeList& /*local*/,
                      const RangeList& /*remote*/, const std::string& /*agent*/, TransferId& id,
                      const TransferOptions* /*options*/) {
    return guard([&] {
        const std::scoped_lock lock(mutex_);
        transfers_[id = TransferId{++last_id_}];
        return Code::success;
    });
}

Code Backend::post(const Direction& direction, const RangeList& local, const RangeList& remote,
                   const std::string& agent, TransferId& id, const TransferOptions* options) {
    return guard([&] {
        if (local.ranges.size() != remote.ranges.size())
            throw Error("the local and the remote list differ in length; give as many of each");
        std::unique_lock lock(mutex_);
        Agent& target = agent_named(agent);
        const Peer peer = target.peer;
        const Stream stream = stream_for(target, local);
        rma::WorkList list(direction == Direction::write);
        std::vector<MemoryId> near_ids;
        std::vector<RemoteMemory> far_memories;  // they must outlast the lock
        for (std::size_t i = 0; i < local.ranges.size(); ++i) {
            const RegisteredRange& near = local.ranges[i];
            const RegisteredRange& far = remote.ranges[i];
            if (i == 0 || near.memory != local.ranges[i - 1].memory) {
                look_up(local_, near.memory);
                near_ids.push_back(near.memory);
            }
            if (i == 0 || far.memory != remote.ranges[i - 1].memory)
                far_memories.push_back(look_up(remote_, far.memory));
            const auto& [region, start] = far_memories.back();
            if (near.bytes != far.bytes || &detail::inside(region).peer() != &detail::inside(peer))
                throw Error("entry {} of the lists differs in size, or is of another agent", i);
            list.add(detail::inside(region),
                     {reinterpret_cast<void*>(near.address), far.address - start, near.bytes});
        }
        lock.unlock();

        std::optional<rma::Notice> notice;
        if (options != nullptr && options->notifies)
            notice = notice_for(peer, options->notification);
        const Completion completion =
            detail::start(stream, std::move(list).finish(std::move(notice)));
        lock.lock();
        transfers_[id] = {std::move(near_ids), completion};
        return Code::in_progress;
    });
}

Code Backend::check(TransferId id) {
    return guard([&] {
        std::unique_lock lock(mutex_);
        const std::optional<Completion> completion = look_up(transfers_, id).completion;
        lock.unlock();
        if (!completion) return Code::not_posted;
        return completion->test() ? report(completion->wait(Deadline::min())) : Code::in_progress;
    });
}

// This is NIXL's cancel, after which the pages may go to another request.
Code Backend::release(TransferId id) {
    if (is_inherited()) return Code::success;
    return guard([&] {
        std::unique_lock lock(mutex_);
        const auto released = transfers_.extract(id);
        lock.unlock();
        if (!released) return Code::success;
        if (const auto& completion = released.mapped().completion) stop({&*completion, 1});
        return Code::success;
    });
}

Code Backend::take_notifications(Notifications& taken) {
    return guard([&] {
        Code code = Code::success;
        for (const Event& event : engine_.take_events(EventKinds::notification)) {
            const Result<ByteView> sender = detail::attempt([&] {
                ByteView name;
                Decoder(event.bytes, "notification")(name);
                return name;
            });
            if (!sender.ok()) {
                code = report(sender.status());
                continue;
            }
            const ByteView name = sender.value();
            taken.emplace_back(text_of(name), text_of({name.end(), ByteView(event.bytes).end()}));
        }
        return code;
    });
}

// NIXL has no way to ask how a notification has ended, so the next call tells of a failure.
Code Backend::notify(const std::string& agent, const std::string& text) {
    return guard([&] {
        std::unique_lock lock(mutex_);
        const Peer peer = agent_named(agent).peer;
        const Stream stream = agent_named(agent).notifications;
        lock.unlock();
        Status earlier = detail::inside(stream).take_failure();
        if (!earlier.ok()) {
            earlier.message = "this notification is not sent, since an earlier one has failed: " +
                              earlier.message;
            return report(earlier);
        }
        detail::start(stream, rma::WorkList(true).finish(notice_for(peer, text)));
        return report(detail::inside(peer).status());
    });
}

}  // namespace farside::nixl
