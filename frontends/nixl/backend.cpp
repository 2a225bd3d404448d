// Agents and their memory.

#include "nixl/backend.hpp"

#include "base/log.hpp"

namespace farside::nixl {
namespace {

// Servers give every backend the same parameters, so others are ignored.
Engine open_for(const Setup& setup) {
    EngineOptions options{fmt::format("NIXL agent {:?}", setup.agent)};
    for (const auto& [name, value] : *setup.parameters) {
        if (name.starts_with("FARSIDE_") && !value.empty())
            options.settings.push_back(fmt::format("{}={}", name, value));
    }
    return Engine::open(options).value();
}

Code code_of(Fault fault) {
    switch (fault) {
        case Fault::none:
            return Code::success;
        case Fault::invalid_argument:
        case Fault::out_of_range:
        case Fault::denied:
            return Code::invalid_parameter;
        case Fault::malformed:
        case Fault::newer_version:
            return Code::mismatch;
        case Fault::revoked:
            return Code::not_found;
        case Fault::unreachable:
            return Code::remote_disconnect;
        case Fault::cancelled:
            return Code::cancelled;
        case Fault::unsupported:
            return Code::not_supported;
        default:
            return Code::backend;
    }
}

}  // namespace

Parameters Backend::default_parameters() {
    return {{"FARSIDE_TRANSPORT", ""},
            {"FARSIDE_RAILS", ""},
            {"FARSIDE_PORTS", ""},
            {"FARSIDE_TIMEOUT", ""}};
}

Backend::Backend(const Setup& setup) : BackendInterface(setup), engine_(open_for(setup)) {
    has_failed_to_start_ = load_agent(agent_, text_of(engine_.address())) != Code::success;
}

Backend::~Backend() {  // NOLINT(*-exception-escape): only if out of memory
    if (is_inherited()) return;
    std::vector<Completion> unfinished;
    for (const auto& [id, transfer] : transfers_) {
        if (transfer.completion) unfinished.push_back(*transfer.completion);
    }
    stop(unfinished);
    const Deadline deadline = Clock::now() + 1s;
    for (const auto& [name, agent] : agents_) report(agent.notifications.flush(deadline));
}

Code Backend::report(const Status& status) const {
    if (!status.ok()) log("NIXL agent {:?}: {}", agent_, status.message);
    return code_of(status.fault);
}

Backend::Agent& Backend::agent_named(const std::string& name) {
    const auto found = agents_.find(name);
    if (found != agents_.end()) return found->second;
    throw Error(Fault::revoked, "agent {:?} is unknown; load its metadata first", name);
}

Code Backend::describe_agent(std::string& description) {
    return guard([&] {
        description = text_of(engine_.address());
        return Code::success;
    });
}

Code Backend::load_agent(const std::string& agent, const std::string& description) {
    return guard([&] {
        Agent added{
            detail::add_peer(engine_, bytes_of(description), fmt::format("agent {:?}", agent)),
            engine_.new_stream(),
            {}};
        const std::scoped_lock lock(mutex_);
        agents_.insert_or_assign(agent, std::move(added));
        return Code::success;
    });
}

// The engine connects at first use.
Code Backend::connect(const std::string& agent) {
    return guard([&] {
        const std::scoped_lock lock(mutex_);
        agent_named(agent);
        return Code::success;
    });
}

// Notifications that are on their way go on, unless a transfer has to be cut short.
Code Backend::disconnect(const std::string& agent) {
    return guard([&] {
        const std::scoped_lock lock(mutex_);
        const auto removed = agents_.extract(agent);
        const auto is_busy = [](const auto& each) { return !detail::inside(each.second).idle(); };
        if (removed && std::ranges::any_of(removed.mapped().transfers, is_busy))
            removed.mapped().peer.drop();
        return Code::success;
    });
}

Code Backend::register_memory(const DescribedRange& range, const Segment& segment, MemoryId& id) {
    return guard([&] {
        RegionOptions options;
        if (segment == Segment::vram) {
            gpu::require_driver();
            options.type = MemoryType::cuda;
            options.device = static_cast<int>(std::min<std::uint64_t>(range.device, INT32_MAX));
        }
        const Region region =
            engine_.register_memory(reinterpret_cast<void*>(range.address), range.bytes, options)
                .value();
        const std::scoped_lock lock(mutex_);
        local_.emplace(id = MemoryId{++last_id_}, region);
        return Code::success;
    });
}

// The region is destroyed without the lock, since that waits for peers.
Code Backend::deregister_memory(MemoryId id) {
    if (is_inherited()) return Code::success;
    return guard([&] {
        std::unique_lock lock(mutex_);
        const auto removed = local_.extract(id);
        std::vector<Completion> users;
        for (const auto& [name, transfer] : transfers_) {
            if (transfer.completion && std::ranges::count(transfer.local, id) != 0)
                users.push_back(*transfer.completion);
        }
        lock.unlock();
        stop(users);
        return Code::success;
    });
}

Code Backend::describe_memory(MemoryId id, std::string& description) {
    return guard([&] {
        const std::scoped_lock lock(mutex_);
        description = text_of(look_up(local_, id).key());
        return Code::success;
    });
}

MemoryId Backend::add_remote(const std::string& agent, ByteView key, const Range& range) {
    const RemoteRegion region = agent_named(agent).peer.unpack(key).value();
    if (region.size() != range.bytes) {
        throw Error(Fault::malformed,
                    "the metadata of agent {:?} gives {} bytes for a region of {}; get it again",
                    agent, range.bytes, region.size());
    }
    return remote_.emplace(MemoryId{++last_id_}, RemoteMemory{region, range.address}).first->first;
}

Code Backend::load_remote_memory(const DescribedRange& range, const Segment& /*segment*/,
                                 const std::string& agent, MemoryId& id) {
    return guard([&] {
        const std::scoped_lock lock(mutex_);
        id = add_remote(agent, bytes_of(range.description), range);
        return Code::success;
    });
}

Code Backend::load_own_memory(MemoryId registered, MemoryId& id) {
    return guard([&] {
        const std::scoped_lock lock(mutex_);
        const Region& region = look_up(local_, registered);
        id = add_remote(agent_, region.key(),
                        {reinterpret_cast<std::uintptr_t>(region.data()), region.size(), 0});
        return Code::success;
    });
}

Code Backend::unload_memory(MemoryId id) {
    if (is_inherited()) return Code::success;
    const std::scoped_lock lock(mutex_);
    remote_.erase(id);
    return Code::success;
}

}  // namespace farside::nixl
