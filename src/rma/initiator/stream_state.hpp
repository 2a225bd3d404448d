#pragma once

#include <list>
#include <thread>

#include "rma/initiator/open_batches.hpp"
#include "rma/initiator/sequence.hpp"

namespace farside::rma {

class Connection;

// One stream's queue at one connection. It exists only while something waits in it.
struct Flow {
    StreamState* stream = nullptr;
    Connection* connection = nullptr;
    RequestQueue requests;
    ListHook<Flow> hook;
    Flow* next_free = nullptr;
};

// What a worker keeps for a Stream. It outlasts that, until its requests have ended.
struct StreamState {
    explicit StreamState(Fencing fencing) : sequence(fencing) {}

    // These need no lock.
    bool idle() const { return !batches.any() && sequence.backlog() == 0; }
    OpenBatches batches;
    Sequence sequence;
    std::atomic<bool> in_session = false;  // the program prefers full batches to prompt ones
    std::atomic<bool> in_background = false;

    // The batcher's records.
    Clock::time_point batches_closed_at;
    Clock::time_point due;
    std::thread::id filler;
    bool last_was_lone = false;
    ListHook<StreamState> filling;

    // The initiator's.
    std::vector<Flow*> flows;
    bool released = false;
    ListHook<StreamState> ready;
    std::list<StreamState>::iterator self;
};

}  // namespace farside::rma
