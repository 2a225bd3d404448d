#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/settings.hpp"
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
    bool concurrent;
    Transport transport;
};

// The cards of some PEs, summed up.
struct Terms {
    MemoryPlan memory;
    std::uint64_t program;  // the first PE's
    bool one_program;
    bool any_concurrent;
    bool any_asks_for_ofi;
    bool any_asks_for_shm;

    static Terms of(const Card& card);
    // With those of later PEs.
    void merge(const Terms& later);
};

// A PE that others reach over the network stays to serve them, even on its way out.
// NOLINTNEXTLINE(*-enum-size): they read it as a word
enum class Departure : std::uint32_t { none, finalized, exited };

// Completes "PE 3 ...".
inline const char* describe(Departure how) {
    return how == Departure::finalized ? "has already finalized" : "has exited without finalizing";
}

// Its PE writes a record, except for the launcher's two fields.
struct alignas(128) PeRecord {
    // Counts the PE's arrivals at start-up meetings. It goes on rising if the PE initialises again.
    std::atomic<std::uint64_t> meetings;
    // The value of `meetings` when it last began to finalize.
    std::atomic<std::uint64_t> farewell;
    std::atomic<std::uint64_t> stall;  // see StallDetector
    std::atomic<bool> running_exit_handlers;
    std::atomic<Departure> departure;
    Card card;
    std::size_t note_offset;  // see Notes
    std::size_t note_bytes;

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

// A few pages that all of a host's PEs share, with oshrun: who is here, and who has left.
class Board {
  public:
    static os::MemoryFile create(int pes, bool crowded);
    static std::size_t size_for(int pes);
    Board(int fd, int pes);

    int pes() const { return pes_; }
    // Whether PEs outnumber the hardware threads.
    bool crowded() const { return header().crowded; }
    PeRecord& record(int pe) const;
    // The lowest PE on that one's host. Whoever creates the board fills these in.
    int& host_of(int pe) const;
    std::atomic<std::size_t>& note_bytes() const { return header().note_bytes; }

    // Only the first verdict stands. Whoever gave it explains it, so that users get one message.
    bool give(Verdict verdict) const;
    std::optional<Verdict> verdict() const;

  private:
    struct alignas(128) Header {
        std::atomic<Verdict> verdict;
        bool crowded;
        std::atomic<std::size_t> note_bytes;
    };
    Header& header() const { return *reinterpret_cast<Header*>(mapping_.data()); }

    int pes_;
    os::Mapping mapping_;
};

}  // namespace farside::job
