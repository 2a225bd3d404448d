#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "rma/batcher.hpp"
#include "rma/initiator.hpp"
#include "rma/progress_thread.hpp"
#include "rma/target.hpp"

namespace farside::rma {

// A process's rails, regions and peers, behind one lock. Any thread may call it. What it hands out
// keeps it alive, and may be destroyed in any order. Its parts are in engine.cpp, submission.cpp
// and progress.cpp.
class Engine final : public std::enable_shared_from_this<Engine>, private RailEvents {
  public:
    // Gets one warning for each rail that is lost, under the engine's lock.
    using Warn = std::function<void(std::size_t rail, const std::string& warning)>;
    // `name` is this process's, for logs.
    static std::shared_ptr<Engine> open(const Settings& settings, std::string name, Warn warn);
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine();

    const Blob& address();
    RailList rails() const { return rails_.open; }

    // Those through which peers may have written.
    RailSet rails_called_on();

    // Exposes the region that `make` returns. Destroying it waits until no peer can reach it.
    std::shared_ptr<const LocalRegion> expose(
        const std::function<std::unique_ptr<LocalRegion>(Registrar&)>& make);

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

    // From now on, peers that may write to any region may send letters. It outlasts close().
    void take_letters(Addressee& addressee);

    // Returns null if the work is done already. A failure goes to the operation and the stream.
    std::shared_ptr<Operation> submit(Stream& stream, Work work);
    // The short way for a small operation that the key allows, and that suits a batch. Its data is
    // copied. If there is no open batch with room, try_batch() returns false for start_batch().
    [[gnu::always_inline]] static bool try_batch(Stream& stream, const RemoteRegion& region,
                                                 const Record& record, void* result,
                                                 std::shared_ptr<Operation>* joined = nullptr) {
        const auto add = [&](Batch& batch) __attribute__((always_inline)) {
            return batch.try_add(region.key().region, record, result);
        };
        return stream.batches().try_fill(stream.destination_of(region), add, joined);
    }
    // One that is `urgent` leaves at once, after the stream's others.
    std::shared_ptr<Operation> start_batch(Stream& stream, RemoteRegion& region,
                                           const Record& record, void* result, bool urgent);
    // For a box of the door's owner, in as many pages as it needs. Returns the last batch that it
    // has started, if any.
    std::shared_ptr<Operation> post_letter(Stream& stream, RemoteRegion& door, std::uint64_t box,
                                           ByteView text, bool urgent);

    void fence(Stream& stream);
    // Sends what waits in batches.
    void push(Stream& stream);
    // Comes before a wait for all its operations. Returns a mark for Stream::has_finished.
    std::uint64_t hurry(Stream& stream);
    // The same for one of them.
    void hurry(const Operation& operation);
    Status failure_of(const Stream& stream);
    Status take_failure(Stream& stream);

    // Makes progress, and returns whether anything happened. The progress thread stands aside for
    // callers that are `attentive`, and so will call again at once.
    bool poll(bool attentive = true, Clock::time_point now = Clock::now());
    // Polls until done() or the deadline, and returns done().
    bool wait(const std::function<bool()>& done, Clock::time_point deadline);
    // Whether operations of ours are under way.
    bool busy();

    // Ends all communication, after the last messages have had a moment to leave.
    void close(bool tell_peers);

  private:
    Engine(const Settings& settings, std::string name, Warn warn);

    template <typename T>
    std::shared_ptr<T> guard(std::shared_ptr<T> object);
    void revoke(const LocalRegion& region);
    void borrow(RemoteRegion& region);
    void enqueue(Stream& stream, const std::shared_ptr<Operation>& operation);
    bool do_directly(const Stream& stream, Work& work);
    std::shared_ptr<Operation> try_to_batch(Stream& stream, const Work& work);
    std::shared_ptr<Operation> open_batch(Stream& stream, RemoteRegion& region,
                                          std::unique_ptr<Batch> batch, bool urgent);
    bool progress(Clock::time_point now, bool waiting);
    bool serve_rails();
    void tick(Clock::time_point now);
    void restart(std::size_t rail);
    void warn_of(const Rail& rail, const Error& error);
    Clock::duration background_round(ProgressThread& thread, std::vector<pollfd>& wakers);
    // When the thread should take over, if the caller never comes back.
    Clock::time_point handover(Clock::time_point now) const;
    // For a caller that may leave work behind.
    void keep_thread_close();
    // For one that has made progress, and will again soon.
    void hold_thread_off(Clock::time_point now);

    void on_message(Rail& rail, ByteView bytes, os::Fd file) override;
    void on_transfer(std::uint64_t serial, std::string_view error) override;
    void on_lost(Rail& rail, Destination destination, std::string_view why) override;

    const pid_t process_;
    const std::string name_;
    Rails rails_;
    const Address address_;
    std::deque<Blob> packed_addresses_;  // the last is current, and callers may refer to others
    RailSet reported_lost_;
    std::mutex mutex_;
    Mailroom mail_;
    Registrar registrar_;
    Switchboard switchboard_;
    Target target_;
    Initiator initiator_;
    Batcher batcher_;
    std::atomic<Clock::time_point> attended_at_ = Clock::time_point();
    Clock::time_point last_event_;
    Clock::time_point next_tick_;
    std::array<unsigned, most_rails> ticks_clogged_{};
    std::string last_warning_;
    bool closed_ = false;
    std::optional<ProgressThread> thread_;
};

}  // namespace farside::rma
