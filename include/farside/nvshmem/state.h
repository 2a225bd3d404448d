// The memory that kernels share with the host library. Programs compile it in, so a new `version`
// may only add to the end of a structure or an enumeration.
#pragma once

#include "direct_state.h"

// NOLINTBEGIN(*-c-arrays): kernels cannot call std::array
namespace farside::kernel {

inline constexpr int version = 2;

enum class Op : uint8_t { load, store, swap, compare_swap, add, bit_and, bit_or, bit_xor };

// What a kernel asks of the proxy.
struct alignas(16) Request {
    enum class Kind : uint8_t {
        put_value,
        get_value,
        put,
        get,
        atomic,
        fence,
        quiet,
        // The buffer is host memory that no kernel reaches.
        put_from_host,
        get_to_host,
        // An atomic that waits until queue number `signal` has completed `local` entries.
        signal_after
    };
    static constexpr uint16_t unanswered = UINT16_MAX;

    Kind kind = Kind::fence;
    Op op = Op::load;  // of an atomic, or of a put's signal if it has one
    uint16_t answer = unanswered;
    int pe = 0;
    uint64_t offset = 0;  // in that PE's heap
    uint64_t bytes = 0;
    uint64_t local = 0;   // the buffer's address, the value to put, or what an atomic expects
    uint64_t signal = 0;  // its offset
    uint64_t operand = 0;
};

// Why a kernel ends the job.
struct Alarm {
    // NOLINTNEXTLINE(*-enum-size): it is read as a word
    enum class Kind : uint32_t {
        none,
        exit,
        bad_pe,
        bad_address,
        misaligned,
        bad_team,
        bad_root,
        bad_comparison,
        bad_signal,
        deserted,
        in_vain,
        bad_stride
    };
    uint32_t kind;
    int64_t value;
    uint64_t bytes;
    char routine[64];
};

// In pinned host memory. Request n goes in slot n % slot_count.
struct Ring {  // NOLINT(*-member-init): it is zeroed memory, never constructed
    static constexpr uint64_t slot_count = 16384;
    static constexpr uint64_t answer_count = 4096;

    struct alignas(64) Slot {  // NOLINT(*-member-init)
        Request request;
        uint64_t filled;  // n + 1, once request n is whole
    };
    struct Answer {
        uint64_t value;
        uint64_t given;
    };

    Slot slots[slot_count];
    Answer answers[answer_count];
    alignas(128) uint64_t taken;  // how many requests the proxy is done with
    alignas(128) Alarm alarm;

    // For frontends/nvshmem/proxy/stall_watch.hpp, which clears the first two.
    alignas(128) uint32_t waits_long;  // a thread has waited long for a word
    uint32_t waits_ended;              // meanwhile another's wait has ended
    uint32_t leaver;  // 1 more than a PE that has left, once all such waits are in vain
};

// Copies and atomics that the host needs done in the GPU's memory, one batch at a time. It is in
// pinned host memory.
struct Staged {  // NOLINT(*-member-init): it is zeroed memory, never constructed
    static constexpr unsigned most_steps = 8192;
    static constexpr size_t data_bytes = size_t{1} << 20;

    // Steps take effect in order, but for the values of one run.
    struct alignas(32) Step {
        enum class Kind : uint8_t { put_value, put, get, atomic };
        Kind kind;
        Op op;
        uint16_t run;  // in the first of some values or atomics, how many they are; or else 1
        uint32_t bytes;
        uint64_t address;
        uint64_t operand;   // the value, or an offset in `data`
        uint64_t expected;  // an atomic leaves the old value here
    };
    struct alignas(8) Batch {
        uint32_t number;
        uint16_t steps;
        uint16_t urgent;  // even a lone thread should take it, however slow it would be
    };

    alignas(128) uint64_t posted;  // a Batch
    alignas(128) uint32_t done;    // its number
    Step steps[most_steps];
    alignas(128) char data[data_bytes];
};

struct Team {
    static constexpr int most_rounds = 31;
    // In an arrival: the PE that writes it has finalized.
    static constexpr uint64_t left = uint64_t{1} << 63;

    int first;
    int stride;
    int size;  // 0 unless this PE has such a team
    int rank;
    bool listed;  // those numbers are indices in State::lists, and not PEs
    uint64_t syncs;
    uint64_t arrivals[most_rounds];  // the `syncs` of the member that we hear from in each round
};

// The library's part of each PE's heap.
struct Reserved {
    static constexpr int most_teams = 64;
    static constexpr size_t tile_bytes = 32768;

    struct alignas(128) Tiles {
        char result[tile_bytes];
        char operands[tile_bytes];
    };

    alignas(128) uint64_t requests;
    alignas(128) uint64_t taken;  // a recent Ring::taken, which is slow to read
    alignas(128) uint64_t questions;
    uint32_t alarms;
    uint64_t answer_uses[Ring::answer_count];
    Team teams[most_teams];
    Tiles tiles[most_teams];

    alignas(128) uint32_t staging_lock;
    Staged::Batch latest_batch;  // that the lock's holder has taken
    alignas(128) uint32_t waits_ended;

    // For the blocks of a reduction on a stream.
    static constexpr unsigned most_blocks = 128;
    alignas(128) uint32_t block_locks[most_blocks];
    Tiles block_tiles[most_blocks];

    alignas(128) uint32_t mover_runs;  // a whole block is there for Staged's batches
};

// In constant memory. It is all zero unless the library is initialised.
struct State {
    int pe;
    int pes;
    bool maps_all;
    // Every PE maps every heap, with atomics that work. If not, a word's owner applies them all.
    bool native_atomics;
    char* heap;
    size_t heap_bytes;   // of the addresses that the program's part may grow to
    char* const* heaps;  // by PE; null where it is not mapped
    const int* lists;    // of PEs: this host's, and then some teams'
    Reserved* reserved;
    Ring* ring;
    Staged* staged;
    Direct* direct;  // null unless kernels drive NICs
};

}  // namespace farside::kernel
// NOLINTEND(*-c-arrays)
