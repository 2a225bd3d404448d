// Part of farside/farside.hpp: the plain values that the API takes and gives.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace farside {

using Blob = std::vector<std::byte>;

enum class Fault : std::uint8_t {
    none,
    invalid_argument,
    malformed,      // a truncated or corrupt key or address
    newer_version,  // a key or address from a later Farside
    out_of_range,
    denied,
    revoked,
    unreachable,
    timed_out,  // only the wait has ended; the operation goes on
    cancelled,  // by Completion::cancel(), or because an operation before a fence failed
    no_resources,
    unsupported,
};

struct [[nodiscard]] Status {
    Fault fault = Fault::none;
    std::string message;  // the cause and the remedy

    bool ok() const { return fault == Fault::none; }
};

// How an engine differs from what the environment says. An empty field leaves that as it is.
struct EngineOptions {
    std::string name = {};       // in its warnings
    std::string transport = {};  // these four are as FARSIDE_TRANSPORT and the like
    std::string rails = {};
    std::string ports = {};
    std::optional<std::chrono::milliseconds> timeout = std::nullopt;
    std::vector<std::string> settings = {};  // any others, each as "NAME=value"
};

// One kind of event, or several that are joined with |.
enum class EventKinds : std::uint8_t { notification = 1, completion = 2, lost_peer = 4, all = 7 };

constexpr EventKinds operator|(EventKinds some, EventKinds others) {
    // NOLINTNEXTLINE(*EnumCastOutOfRange): they are flags
    return static_cast<EventKinds>(static_cast<unsigned>(some) | static_cast<unsigned>(others));
}

struct Event {
    EventKinds kind = EventKinds::notification;
    std::uint64_t peer = 0;  // the id of a notification's sender, or of the peer that is lost
    std::uint64_t tag = 0;   // that a completion was watched with
    Blob bytes;              // of a notification
    Status status;           // how an operation has ended, or why a peer is lost
};

// What holders of a region's key may do. Atomics other than load and store need both rights.
enum class Rights : std::uint8_t { none, read, write, read_write };

enum class MemoryType : std::uint8_t { host, cuda };

struct DmaBuf {
    int fd = -1;
    std::size_t offset = 0;
};

struct RegionOptions {
    Rights rights = Rights::read_write;
    MemoryType type = MemoryType::host;
    int device = 0;  // CUDA's number for the GPU
    std::optional<DmaBuf> dma_buf = std::nullopt;
};

enum class AtomicOp : std::uint8_t {
    load,
    store,
    swap,
    compare_swap,
    add,
    bit_and,
    bit_or,
    bit_xor
};

// Equal blocks at a fixed distance from each other. All in bytes; a distance may be negative.
struct Strides {
    std::size_t blocks;
    std::size_t block_bytes;
    std::ptrdiff_t to;    // from the start of one block to the next, in the destination
    std::ptrdiff_t from;  // and in the source

    bool empty() const { return blocks == 0 || block_bytes == 0; }
};

// One part of a listed transfer.
struct Piece {
    void* local;         // a put only reads it, as with an iovec
    std::size_t offset;  // in the remote region
    std::size_t bytes;
};

enum class Protocol : std::uint8_t {
    direct,        // loads and stores
    cross_memory,  // the kernel copies between two processes
    rdma,
    software,  // messages, which the target's CPU applies
};

// How an operation will travel.
struct Path {
    Protocol protocol = Protocol::direct;
    std::vector<std::string> lanes;  // each "OUR RAIL -> ITS RAIL"
};

}  // namespace farside
