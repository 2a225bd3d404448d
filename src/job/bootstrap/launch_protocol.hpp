#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// What a PE and oshrun say to each other, on the socket of its invitation. Each request but
// `job_is_ending` gets one reply.
namespace farside::job::launch {

// Covers the layout of the control block too. These two messages keep their size in every version.
inline constexpr std::uint32_t version = 6;

// A PE's heap and its globals.
inline constexpr std::size_t files_per_pe = 2;
inline constexpr int max_pes_per_fetch = 32;

enum class Verb : std::uint32_t {  // NOLINT(performance-enum-size): a wire format
    join,     // the reply carries the control block, and a pipe that closes when the launcher goes
    publish,  // carries this PE's files, or none to withdraw them
    fetch,    // the reply carries the files of `count` PEs from `first` on
    job_is_ending,  // there is an abort status on the control block
};

struct Request {
    std::uint32_t version = launch::version;
    Verb verb = Verb::join;
    std::int32_t first = 0;
    std::int32_t count = 0;
};

struct Reply {
    std::uint32_t version = launch::version;
    std::int32_t pe = 0;
    std::int32_t pes = 0;
};

template <typename Message>
std::span<std::byte> bytes_of(Message& message) {
    return std::as_writable_bytes(std::span(&message, 1));
}

}  // namespace farside::job::launch
