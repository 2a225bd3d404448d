#pragma once

#include <farside/nvshmem/direct_state.h>

// Pinned words that each NIC has registered, in three parts of `count`.
struct Exercise {
    static constexpr size_t count = 70'000;  // so that a doorbell's 16 bits wrap

    farside::kernel::Queue* queues;
    unsigned queue_count;
    uint64_t* words;
    // A message by each NIC to itself, with all but its addresses and size.
    farside::kernel::Message by_nic[farside::kernel::Direct::most_nics];  // NOLINT(*-c-arrays)
    uint64_t* wrong;  // set if the kernel reads back a wrong word
};

// Puts value i + 1 in word i of the first part, copies that to the second with puts, and gets that
// into the third. It returns at once. Only one queue is used if there is one block of one warp.
bool launch_exercise(Exercise exercise, unsigned blocks, unsigned threads);
bool wait_for_exercise();
