#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <queue>
#include <random>
#include <span>
#include <unordered_map>
#include <vector>

#include "commands.hpp"
#include "os/fd.hpp"
#include "os/memory/mapping.hpp"
#include "rings.hpp"

namespace efa {

// All NICs of the host. As hardware does, it reaches its processes' memory while they are stopped,
// and has finished with a key or a queue by the time it answers the command that ends it.
//
//   commands.cpp   what is made and destroyed
//   data_path.cpp  what is posted
class Device {
  public:
    using Clock = std::chrono::steady_clock;
    using Files = std::span<farside::os::Fd>;

    explicit Device(const Controls& controls) : controls_(controls) {}

    Reply obey(pid_t process, const Command& command, Files files);
    // It has ended.
    void forget(pid_t process);
    // Returns whether there was anything to do. Throws if a process has broken a queue.
    bool run(Clock::time_point now);

  private:
    struct Domain {
        pid_t process = 0;
        std::uint32_t nic = 0;
        std::array<int, most_nics> address_handles{};
    };
    struct CompletionQueue {
        pid_t process;
        farside::os::Mapping memory;
        Ring<CompletionEntry> ring;
        farside::os::Fd channel;
        std::uint64_t event;
        std::uint32_t written = 0;
        bool has_news = false;
    };
    struct QueuePair {
        std::uint32_t domain_id;
        const Domain* domain;
        std::uint16_t number;
        farside::os::Mapping memory;
        Ring<SendEntry> sends;
        Ring<ReceiveEntry> receives;
        std::shared_ptr<CompletionQueue> send_completions;
        std::shared_ptr<CompletionQueue> receive_completions;
        bool takes_unsolicited;
        std::uint32_t queue_key = 0;
        std::uint8_t retries = endless_retries;
        std::uint32_t sends_taken = 0;
        std::uint32_t receives_taken = 0;
        std::uint32_t latest_arrived = 0;
    };
    // An operation on its way.
    struct Flight {
        bool operator<(const Flight& other) const { return due > other.due; }

        Clock::time_point due;
        std::weak_ptr<QueuePair> from;
        SendEntry entry;
        std::uint32_t position;  // in its queue
        std::uint8_t retries = 0;
        bool has_arrived = false;  // only its completion is left
    };
    struct Nic {
        std::array<std::shared_ptr<QueuePair>, most_queue_pairs> queue_pairs;
        std::uint32_t last_number = 0;
        Clock::time_point sending_until;
        Clock::time_point receiving_until;
    };

    // commands.cpp
    int perform(pid_t process, const Look& command, Files files);
    int perform(pid_t process, const Controls& command, Files files);
    int perform(pid_t process, const OpenDomain& command, Files files);
    int perform(pid_t process, const Register& command, Files files);
    int perform(pid_t process, const Deregister& command, Files files);
    int perform(pid_t process, const Acquaint& command, Files files);
    int perform(pid_t process, const OpenCompletionQueue& command, Files files);
    int perform(pid_t process, const CloseCompletionQueue& command, Files files);
    int perform(pid_t process, const OpenQueuePair& command, Files files);
    int perform(pid_t process, const ModifyQueuePair& command, Files files);
    int perform(pid_t process, const CloseQueuePair& command, Files files);
    void unpin(const Register& region);

    // data_path.cpp
    void launch(const std::shared_ptr<QueuePair>& from, Clock::time_point now);
    Clock::time_point reserve_links(const QueuePair& from, const SendEntry& entry,
                                    Clock::time_point now);
    void land(QueuePair& from, Flight& flight, Clock::time_point now);
    void postpone(Flight& flight, Clock::time_point now);
    Outcome deliver(QueuePair& from, const SendEntry& entry);
    Outcome deliver_message(const QueuePair& from, QueuePair& to, const SendEntry& entry);
    Outcome transfer(const QueuePair& from, QueuePair& to, const SendEntry& entry);
    using Place = std::pair<pid_t, std::uint64_t>;
    Outcome copy(Place source, Place sink, std::size_t bytes, bool corrupts);
    // The address in its process, or 0.
    std::uint64_t find(const QueuePair& user, const Buffer& buffer, unsigned access) const;
    void report_arrival(const QueuePair& from, const QueuePair& to, const SendEntry& entry,
                        CompletionEntry completion, std::uint32_t bytes);
    void complete(CompletionQueue& queue, CompletionEntry completion);
    void announce_completions();
    static bool strikes(std::uint32_t& countdown) {
        return std::exchange(countdown, countdown - std::min(countdown, 1U)) == 1;
    }

    Controls controls_;
    Counts counts_;
    std::uint32_t last_id_ = 0;
    std::map<std::uint32_t, Domain> domains_;
    std::unordered_map<std::uint32_t, Register> regions_;  // by key
    std::map<pid_t, std::size_t> locked_bytes_;
    std::map<std::uint32_t, std::shared_ptr<CompletionQueue>> completion_queues_;
    std::array<Nic, most_nics> nics_;
    std::vector<std::shared_ptr<QueuePair>> queue_pairs_;
    std::priority_queue<Flight> flights_;
    std::vector<CompletionQueue*> with_news_;
    std::vector<std::byte> wire_;
    std::minstd_rand random_{1};  // NOLINT(*-random-generator-seed): runs should be alike
};

}  // namespace efa
