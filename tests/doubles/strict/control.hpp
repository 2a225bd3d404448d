#pragma once

#include <cstddef>
#include <cstdint>

// A stand-in for libfabric, with one provider that is as awkward as its rules allow, and aborts
// when one is broken. STRICT_RULES chooses them: verbs, cxi, or prefix for the modes that those two
// and EFA lack. It has two NICs, and carries data between processes over local sockets. With
// STRICT_NEEDS_CUDA_CALLS set, they cannot reach a GPU by themselves. With STRICT_PINS_LITTLE,
// they pin 96 MiB at most.
namespace strict {

struct Counts {
    std::size_t registrations = 0;  // live, on both NICs
    std::size_t ever_registered = 0;
    std::size_t pinned_bytes = 0;
    std::size_t transfers[2] = {};  // NOLINT(*-c-arrays): by NIC
    std::size_t writes = 0;         // of those
    std::size_t messages = 0;
    std::size_t injected = 0;   // of those
    std::size_t deferred = 0;   // posts that said that more would follow
    std::size_t refused = 0;    // transfers that came with a key or from an address that had gone
    std::size_t addresses = 0;  // in all address vectors
    std::size_t overtaken = 0;  // operations that left after a later one
};

enum class Cut : std::uint8_t {
    none,
    errors,   // operations fail, and half of them take effect 100 ms later
    delay,    // they wait until it is mended
    silence,  // they vanish
};

#pragma GCC visibility push(default)
Counts counts();
// Counting from 1, and from now.
void fail_registration(std::size_t nth);
void during_next_registration(void (*interlude)());
void limit_pinning(std::size_t bytes);
// For all endpoints in this process.
void cut(std::size_t nic, Cut how);
// The endpoints that this process has open now refuse all posts, as one that cannot connect does.
void jam_endpoints();
// For all endpoints in this process. They still take messages.
void refuse_transfers(bool refused);
#pragma GCC visibility pop

}  // namespace strict
