#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "job/memory_plan.hpp"
#include "os/mapping.hpp"
#include "os/memory_file.hpp"

namespace farside::job {

// What a PE tells the others when it initialises.
struct Card {
    MemoryPlan memory;
    std::uint64_t program;  // the executable's fingerprint
    bool globals_shared;
    bool crowded;
};

// Its PE writes a record, except for the launcher's two fields.
struct alignas(128) PeRecord {
    // Counts the PE's arrivals at start-up meetings. It goes on rising if the PE initialises again.
    std::atomic<std::uint64_t> meetings;
    // The value of `meetings` when it last began to finalize.
    std::atomic<std::uint64_t> farewell;
    std::atomic<std::uint64_t> stall;  // see StallDetector
    std::atomic<bool> running_exit_handlers;
    Card card;

    // The process that the launcher started has ended.
    std::atomic<bool> exited;
    // The value of `meetings` when a process that had joined was last seen to end. Under a wrapper,
    // that is another process.
    std::atomic<std::uint64_t> vanished;

    bool initialised() const { return meetings.load() != 0; }
    bool finalized() const { return initialised() && farewell.load() == meetings.load(); }
};

// Why the whole job stops early.
struct alignas(4) Verdict {
    // NOLINTNEXTLINE(*-enum-size): compare-exchange would compare padding
    enum class Kind : std::uint16_t { none, failure, requested };
    Kind kind;
    std::uint16_t status;
};

// A few pages that the launcher and all of this machine's PEs share: who is here, and who has left.
class Board {
  public:
    static os::MemoryFile create(int pes, bool crowded);
    Board(int fd, int pes);

    int pes() const { return pes_; }
    // Whether PEs outnumber the hardware threads.
    bool crowded() const { return header().crowded; }
    PeRecord& record(int pe) const;

    // Only the first verdict stands. Whoever gave it explains it, so that users get one message.
    bool give(Verdict verdict) const;
    std::optional<Verdict> verdict() const;

  private:
    struct alignas(128) Header {
        std::atomic<Verdict> verdict;
        bool crowded;
    };
    static std::size_t size_for(int pes);
    Header& header() const { return *reinterpret_cast<Header*>(mapping_.data()); }

    int pes_;
    os::Mapping mapping_;
};

}  // namespace farside::job
