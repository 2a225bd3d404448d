#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "job/bootstrap/config.hpp"
#include "os/memory/mapping.hpp"
#include "os/memory/memory_file.hpp"

namespace farside::job {

// A PE that others reach over the network stays to serve them, even on its way out.
// NOLINTNEXTLINE(*-enum-size): they read it as a word
enum class Departure : std::uint32_t { none, finalized, exited };

// Completes "PE 3 ...".
inline const char* describe(Departure how) {
    return how == Departure::finalized ? "has already finalized" : "has exited without finalizing";
}

// Where some bytes are, after the control block in its file. See Notes.
struct NoteLocation {
    std::size_t offset;
    std::size_t bytes;
};

// What a PE is doing, for others to look at.
struct WaitStatus {
    std::atomic<Clock::time_point> waiting_since;  // zero unless a thread is in a long wait
    std::atomic<std::uint64_t> polls;              // tests that found nothing
    std::array<std::atomic<char>, 96> routine;     // of the one or the other
};

// Its PE writes a record. Under oshrun the launcher writes the last two fields. Under others a
// neighbour may write `exited` and `note`.
struct alignas(128) PeRecord {
    // Counts the PE's arrivals at start-up meetings. It goes on rising if the PE initialises again.
    std::atomic<std::uint64_t> meetings;
    // The value of `meetings` when it last began to finalize.
    std::atomic<std::uint64_t> farewell;
    std::atomic<std::uint64_t> stall;  // see StallDetector
    std::atomic<bool> running_exit_handlers;
    std::atomic<Departure> departure;
    PeConfig config;
    NoteLocation note;
    std::atomic<pid_t> process;
    std::atomic<std::uint64_t> heartbeat;  // 0 unless it has a Watchdog
    WaitStatus wait_status;

    // The process that the launcher started has ended.
    std::atomic<bool> exited;
    // The value of `meetings` when a process that had joined was last seen to end. Under a wrapper,
    // that is another process.
    std::atomic<std::uint64_t> vanished;

    bool initialised() const { return meetings.load() != 0; }
    bool finalized() const { return initialised() && farewell.load() == meetings.load(); }
};

// Why the whole job stops early.
struct alignas(4) AbortStatus {
    // NOLINTNEXTLINE(*-enum-size): compare-exchange would compare padding
    enum class Kind : std::uint16_t { none, failure, requested };
    Kind kind;
    std::uint16_t status;
};

// A few pages that all of a host's PEs share, with oshrun: who is here, and who has left.
class HostControlBlock {
  public:
    static constexpr const char* label = "farside-board";
    static os::MemoryFile create(int pes, bool crowded);
    static std::size_t size_for(int pes);
    HostControlBlock(int fd, int pes);
    // For a control block that was not passed on to us. Throws if another build made it.
    static HostControlBlock of_unknown_size(int fd);

    int pes() const { return pes_; }
    // Whether PEs outnumber the hardware threads.
    bool crowded() const { return header().crowded; }
    PeRecord& record(int pe) const;
    // The lowest PE on that one's host. Whoever creates the control block fills these in.
    int& host_of(int pe) const;
    // The PEs that are the lowest on their hosts, in order.
    std::vector<int> leaders() const;
    // Returns true only the first time for each rail.
    bool claim_warning(std::size_t rail) const;

    // How `farside status` has a Watchdog ask the other hosts.
    struct Inquiry {
        std::atomic<bool> wanted;
        std::atomic<std::uint64_t> answers;
        NoteLocation report;
    };
    Inquiry& inquiry() const { return header().inquiry; }
    std::atomic<std::size_t>& note_bytes() const { return header().note_bytes; }

    // Only the first abort status stands. Whoever gave it explains it, so that users get one
    // message.
    bool try_abort(AbortStatus abort_status) const;
    std::optional<AbortStatus> abort_status() const;
    // Set before an abort status that another host has sent.
    std::atomic<bool>& abort_status_is_foreign() const { return header().abort_status_is_foreign; }

  private:
    struct alignas(128) Header {
        std::uint32_t version;
        int pes;
        std::atomic<std::uint64_t> warned_of;
        Inquiry inquiry;
        std::atomic<AbortStatus> abort_status;
        std::atomic<bool> abort_status_is_foreign;
        bool crowded;
        std::atomic<std::size_t> note_bytes;
    };
    Header& header() const { return *reinterpret_cast<Header*>(mapping_.data()); }

    int pes_;
    os::Mapping mapping_;
};

}  // namespace farside::job
