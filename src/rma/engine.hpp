#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "rma/stream.hpp"
#include "rma/worker.hpp"

namespace farside::rma {

// A process's rails, regions and peers, and the workers that serve them. It is on no transfer's
// path. Any thread may call it. What it hands out keeps it alive, and may be destroyed in any
// order.
class Engine final : public std::enable_shared_from_this<Engine> {
  public:
    // All that an engine takes from the world.
    struct Surroundings {
        Runtime& runtime;
        os::HostId host;
        std::vector<std::unique_ptr<Domain>> rails;
        std::vector<RailSet> workers;  // the rails of each
    };

    // `name` is this process's, for logs.
    static std::shared_ptr<Engine> open(const Settings& settings, std::string name, Warn warn);
    static std::shared_ptr<Engine> open(const Settings& settings, std::string name, Warn warn,
                                        Surroundings surroundings);
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine();

    const Blob& address() const { return packed_address_; }
    const Address& own_address() const { return context_.address; }
    RailList rails() const { return rails_; }
    // Those through which peers may have written.
    RailSet rails_called_on() const;
    Runtime& runtime() const { return context_.runtime; }
    std::span<const std::unique_ptr<Worker>> workers() const { return workers_; }
    // Whether this process is a forked child of its owner.
    bool is_inherited() const;

    // Exposes the region that `make` returns. Destroying it waits until nothing can reach it.
    std::shared_ptr<const LocalRegion> expose(
        const std::function<std::unique_ptr<LocalRegion>(Registrar&)>& make);
    // That wait, in steps. The second returns true once, and the region may then be destroyed at
    // once.
    void begin_revoke(const LocalRegion& region);
    bool try_finish_revoke(const LocalRegion& region);

    // Nothing is sent until the first operation. `name` is for errors.
    std::shared_ptr<Peer> add_peer(ByteView address, std::string name,
                                   std::optional<Preference> preference = std::nullopt);
    void drop(Peer& peer);
    // From now on the peer is lost if it stops answering, even while it has no operations.
    // Returns its status.
    Status watch(Peer& peer);
    // Asks the peer, and waits, only for a region that can be mapped.
    std::shared_ptr<RemoteRegion> unpack(Peer& peer, ByteView key);
    // Opens the region's lanes first.
    Path explain(RemoteRegion& region, std::size_t bytes);

    // On the worker of the GPU whose memory was last exposed. If there is none, the workers that
    // are nearest to host memory take turns. Engines start with different ones.
    std::shared_ptr<Stream> new_stream(Fencing fencing = Fencing::strict);
    // On the worker of that peer's preferred rails.
    std::shared_ptr<Stream> new_stream_to(const Peer& peer);
    std::shared_ptr<Stream> new_stream_on(std::size_t worker, Fencing fencing = Fencing::strict);
    std::size_t worker_near(const LocalRegion& region) const;

    // From now on, peers that may write to any region may send active messages. It outlasts
    // close().
    void set_am_handler(AmHandler& handler) { context_.am_handler = &handler; }

    // From now on any peer may send active messages to the door, which is a region that needs no
    // key from us.
    void open_door(AmHandler& handler);
    std::shared_ptr<RemoteRegion> door_of(Peer& peer);
    // From now on any peer may send notifications, and the loss of a watched one is an event. A
    // handler that is set later must pass on what comes for Notice::box.
    void report_events();
    EventQueue& events() { return context_.events; }
    // A poll for a caller that may be spinning, or may not be back for long.
    void look_for_events();

    // Has every worker make progress, and returns whether anything happened. Their threads stand
    // aside for callers that are `attentive`, and so will call again at once. It may wait for a
    // GPU.
    bool poll(bool attentive = true, Clock::time_point now = unknown_time) {
        return poll(attentive, now, CopyWorker::Length::unbounded);
    }
    // Polls until done() or the deadline, and returns done().
    bool wait(const std::function<bool()>& done, Clock::time_point deadline);
    // Whether operations of ours are under way, apart from those of background streams.
    bool busy();

    // Ends all communication, after the last messages have had a moment to leave.
    void close(bool tell_peers);

  private:
    Engine(const Settings& settings, std::string name, Warn warn, Surroundings surroundings);

    bool poll(bool attentive, Clock::time_point now, CopyWorker::Length longest) {
        bool moved = false;
        for (const std::unique_ptr<Worker>& worker : workers_)
            moved = worker->poll(attentive, now, longest) || moved;
        return moved;
    }
    template <typename T, typename Release>
    std::shared_ptr<T> hand_out(std::shared_ptr<T> object, Release release);
    std::size_t gpu_worker_or(std::size_t other) const {
        const std::size_t worker = gpu_worker_;
        return worker != no_worker ? worker : other;
    }
    void release(Peer& peer);
    void lease(RemoteRegion& region);

    static constexpr std::size_t no_worker = SIZE_MAX;

    const pid_t process_;
    const std::vector<std::unique_ptr<Domain>> rails_;
    EngineContext context_;
    const Blob packed_address_;
    std::vector<std::unique_ptr<Worker>> workers_;
    const std::vector<RailSet> rails_of_workers_;
    const std::vector<std::size_t> near_workers_;
    std::atomic<std::size_t> streams_made_;
    std::atomic<std::size_t> gpu_worker_ = no_worker;
    std::atomic<Clock::time_point> looked_at_ = Clock::time_point();

    struct Exposed {
        std::shared_ptr<const LocalRegion> region;
        bool revoking = false;
    };
    std::mutex regions_mutex_;
    std::unordered_map<const LocalRegion*, Exposed> regions_;
    std::once_flag closing_;
};

}  // namespace farside::rma
