// What a process asks of the device over its socket, in place of the kernel's driver. Each command
// gets one reply.
#pragma once

#include <variant>

#include "control.hpp"

namespace efa {

// Each names an environment variable.
inline constexpr const char* folder_variable = "SYSFS_PATH";  // it also has the socket
inline constexpr const char* nics_variable = "EFA_HOST_NICS";

// A protection domain.
struct OpenDomain {
    std::uint32_t nic;
};
struct Register {
    std::uint32_t domain;
    unsigned access;
    std::uint64_t name;     // what operations call its first byte
    std::uint64_t address;  // where the process has it
    std::uint64_t bytes;
    bool on_gpu;
};
struct Deregister {
    std::uint32_t key;
};
// Makes or destroys an address handle.
struct Acquaint {
    std::uint32_t domain;
    std::uint32_t nic;
    int change;
};
// With the ring's memory, and perhaps a pipe to which `event` is written.
struct OpenCompletionQueue {
    std::uint32_t size;
    std::uint64_t event;
};
struct CloseCompletionQueue {
    std::uint32_t queue;
};
// With the memory of both rings.
struct OpenQueuePair {
    std::uint32_t domain;
    std::uint32_t send_completions;
    std::uint32_t receive_completions;
    std::uint32_t sends;
    std::uint32_t receives;
    bool takes_unsolicited;  // a write with immediate data uses up no receive
};
struct ModifyQueuePair {
    std::uint32_t nic;
    std::uint32_t number;
    std::uint32_t queue_key;
    std::uint8_t retries;
};
struct CloseQueuePair {
    std::uint32_t nic;
    std::uint32_t number;
};
struct Look {};

using Command =
    std::variant<Look, Controls, OpenDomain, Register, Deregister, Acquaint, OpenCompletionQueue,
                 CloseCompletionQueue, OpenQueuePair, ModifyQueuePair, CloseQueuePair>;

struct Reply {
    int result = 0;  // a number for what was made, or a negated errno
    Controls controls;
    Counts counts;
};

}  // namespace efa
