#pragma once

#include <map>

#include "cxx/access.hpp"
#include "nixl/interface.hpp"

namespace farside::nixl {

// One agent's engine. Any thread may use it.
//
// NIXL's lists may outlast the memory that they name, so ids are looked up and never used twice.
class Backend final : public BackendInterface {
  public:
    static Parameters default_parameters();
    static Segments all_segments() { return {Segment::dram, Segment::vram}; }

    explicit Backend(const Setup& setup);
    Backend(const Backend&) = delete;
    Backend& operator=(const Backend&) = delete;
    ~Backend() override;

    bool reaches_other_agents() const override { return true; }
    bool reaches_own_agent() const override { return true; }
    bool notifies() const override { return true; }
    Segments segments() const override { return all_segments(); }

    // backend.cpp
    Code describe_agent(std::string& description) override;
    Code load_agent(const std::string& agent, const std::string& description) override;
    Code connect(const std::string& agent) override;
    Code disconnect(const std::string& agent) override;
    Code register_memory(const DescribedRange& range, const Segment& segment,
                         MemoryId& id) override;
    Code deregister_memory(MemoryId id) override;
    Code describe_memory(MemoryId id, std::string& description) override;
    Code load_remote_memory(const DescribedRange& range, const Segment& segment,
                            const std::string& agent, MemoryId& id) override;
    Code load_own_memory(MemoryId registered, MemoryId& id) override;
    Code unload_memory(MemoryId id) override;

    // transfers.cpp
    Code prepare(const Direction& direction, const RangeList& local, const RangeList& remote,
                 const std::string& agent, TransferId& id, const TransferOptions* options) override;
    Code post(const Direction& direction, const RangeList& local, const RangeList& remote,
              const std::string& agent, TransferId& id, const TransferOptions* options) override;
    Code check(TransferId id) override;
    Code release(TransferId id) override;
    Code take_notifications(Notifications& taken) override;
    Code notify(const std::string& agent, const std::string& text) override;

  private:
    struct Agent {
        Peer peer;
        Stream notifications;                     // so that they wait for no transfer
        std::map<std::size_t, Stream> transfers;  // by the worker that is nearest to their source
    };
    struct RemoteMemory {
        RemoteRegion region;
        std::uintptr_t address;
    };
    struct Transfer {
        std::vector<MemoryId> local;
        std::optional<Completion> completion;  // once it has been posted
    };

    static std::span<const std::byte> bytes_of(const std::string& text) {
        return std::as_bytes(std::span(text));
    }
    static std::string text_of(ByteView bytes) {
        return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    }
    // Logs a failure, since NIXL passes on only its code.
    Code report(const Status& status) const;
    // For what `body` returns or throws.
    template <typename Body>
    Code guard(Body body) const {
        if (is_inherited()) return report({Fault::unsupported, inherited});
        const Result<Code> result = detail::attempt(body);
        return result.ok() ? result.value() : report(result.status());
    }
    bool is_inherited() const { return detail::Access::engine(engine_).is_inherited(); }
    // Afterwards nothing touches their pages, unless it logs that a write may yet land.
    void stop(std::span<const Completion> transfers) const;

    // These need the lock, and throw if there is none.
    Agent& agent_named(const std::string& name);
    template <typename Map>
    static auto& look_up(Map& map, Map::key_type id) {
        const auto found = map.find(id);
        if (found != map.end()) return found->second;
        throw Error(Fault::revoked,
                    "a list or a handle names what has been removed since; prepare it again");
    }
    Stream stream_for(Agent& agent, const RangeList& local);
    MemoryId add_remote(const std::string& agent, ByteView key, const Range& range);
    rma::Notice notice_for(const Peer& peer, const std::string& text) const;

    static constexpr const char* inherited =
        "a forked child cannot use it; make an agent in the child";

    const Engine engine_;
    std::mutex mutex_;
    std::uintptr_t last_id_ = 0;
    std::map<std::string, Agent> agents_;
    std::unordered_map<MemoryId, Region> local_;
    std::unordered_map<MemoryId, RemoteMemory> remote_;
    std::unordered_map<TransferId, Transfer> transfers_;
};

}  // namespace farside::nixl
