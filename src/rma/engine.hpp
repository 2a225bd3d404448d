#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/settings.hpp"
#include "rma/batcher.hpp"
#include "rma/initiator.hpp"
#include "rma/progress_thread.hpp"
#include "rma/target.hpp"

namespace farside::rma {

// A process's rails, regions and peers, behind one lock. Any thread may call it. What it hands out
// keeps it alive, and may be destroyed in any order.
class Engine final : public std::enable_shared_from_this<Engine>, private RailEvents {
  public:
    static std::shared_ptr<Engine> open(const Settings& settings);
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine();

    const Blob& address() const { return packed_address_; }
    RailList rails() const { return rails_.open; }

    // Exposes the region that `make` returns. Destroying it waits until no peer can reach it.
    std::shared_ptr<const LocalRegion> expose(
        const std::function<std::unique_ptr<LocalRegion>(Registrar&)>& make);

    // Nothing is sent until the first operation. `name` is for errors.
    std::shared_ptr<Peer> add_peer(ByteView address, std::string name);
    void drop(Peer& peer);
    // Asks the peer, and waits, only for a region that can be mapped.
    std::shared_ptr<RemoteRegion> unpack(Peer& peer, ByteView key);
    // Opens the region's lanes first.
    Path explain(RemoteRegion& region, std::size_t bytes, bool is_atomic);

    // Returns null if the work is done already. A failure goes to the operation and the stream.
    std::shared_ptr<Operation> submit(Stream& stream, Work work);
    // The short way for a small operation that the key allows, and that suits a batch. A put's data
    // is copied. `joined` gets the operation that it is part of, unless it is null.
    void submit(Stream& stream, RemoteRegion& region, const Record& record, void* result,
                std::shared_ptr<Operation>* joined = nullptr) {
        if (!stream.try_batch(region, record, result, joined))
            start_batch(stream, region, record, result, joined);
    }
    void fence(Stream& stream);
    // Sends what waits in batches, and returns a mark for Stream::has_finished.
    std::uint64_t mark(Stream& stream);
    Status failure_of(const Stream& stream);
    Status take_failure(Stream& stream);

    // Makes progress, and returns whether anything happened. The progress thread stands aside for
    // callers that are `attentive`, and so will call again at once.
    bool poll(bool attentive = true);
    // Polls until done() or the deadline, and returns done().
    bool wait(const std::function<bool()>& done, Clock::time_point deadline);
    // Whether operations of ours are under way.
    bool busy();

    // Ends all communication, after the last messages have had a moment to leave.
    void close(bool tell_peers);

  private:
    explicit Engine(const Settings& settings);

    template <typename T>
    std::shared_ptr<T> guard(std::shared_ptr<T> object);
    void revoke(const LocalRegion& region);
    void borrow(RemoteRegion& region);
    void enqueue(Stream& stream, const std::shared_ptr<Operation>& operation);
    bool do_directly(const Stream& stream, Work& work);
    bool try_to_batch(Stream& stream, const Work& work, std::shared_ptr<Operation>& joined);
    void start_batch(Stream& stream, RemoteRegion& region, const Record& record, void* result,
                     std::shared_ptr<Operation>* joined);
    bool progress();
    bool serve_rails();
    Clock::duration background_round(std::vector<pollfd>& wakers);

    void on_message(Rail& rail, ByteView bytes, os::Fd file) override;
    void on_transfer(std::uint64_t serial, std::string_view error) override;
    void on_lost(Rail& rail, Destination destination, std::string_view why) override;

    const pid_t process_;
    Rails rails_;
    const Address address_;
    const Blob packed_address_;
    std::mutex mutex_;
    Mailroom mail_;
    Registrar registrar_;
    Switchboard board_;
    Target target_;
    Initiator initiator_;
    Batcher batcher_;
    bool thread_sleeps_long_ = false;
    std::atomic<bool> attended_ = false;
    Clock::time_point last_event_;
    std::string last_warning_;
    bool closed_ = false;
    std::optional<ProgressThread> thread_;
};

}  // namespace farside::rma
