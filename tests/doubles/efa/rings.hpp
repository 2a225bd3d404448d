// The queues that a process shares with the device. Their entries are laid out as EFA's are, since
// libfabric writes and reads them itself.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace efa {

// Those of a p5 instance.
inline constexpr std::uint32_t most_sends = 4096;
inline constexpr std::uint32_t most_receive_buffers = 32'768;
inline constexpr std::uint16_t buffers_per_send = 2;
inline constexpr std::uint16_t buffers_per_receive = 3;
inline constexpr std::uint16_t longest_inline = 32;
inline constexpr std::uint32_t longest_send = 8928;
inline constexpr std::uint32_t longest_transfer = 1U << 30;
inline constexpr std::uint32_t most_queue_pairs = 256;
inline constexpr std::uint8_t endless_retries = 7;

inline constexpr std::uint32_t key_mask = (1U << 24) - 1;

enum class Operation : std::uint8_t { send, read, write };

enum class Outcome : std::uint8_t {
    done = 0,
    unsupported = 3,
    bad_address_handle = 4,
    bad_local_key = 5,
    too_long = 6,
    bad_remote_key = 7,
    no_such_queue_pair = 9,
    not_ready = 10,
    receive_too_short = 11,
    unresponsive = 13,
    unknown_peer = 14,
    feature_mismatch = 18,
};

struct Buffer {
    std::uint32_t bytes;
    std::uint32_t key;
    std::uint64_t address;
};

struct SendEntry {
    // In `kind`, above the operation.
    static constexpr unsigned with_immediate = 1U << 4;
    static constexpr unsigned is_inline = 1U << 5;

    Operation operation() const { return static_cast<Operation>(kind & 0xfU); }
    bool has(unsigned flag) const { return (kind & flag) != 0; }

    std::uint16_t request;
    std::uint8_t kind;
    std::uint8_t framing;  // its lowest bit is the phase
    std::uint16_t queue_pair;
    std::uint16_t length;  // in bytes if it is inline, and otherwise in buffers
    std::uint32_t immediate;
    std::uint16_t address_handle;
    std::uint16_t hints;
    std::uint32_t queue_key;
    std::array<std::uint32_t, 3> unused;
    // A send's buffers or its bytes, or a transfer's remote buffer and then its local one.
    std::array<Buffer, 2> buffers;
};

struct ReceiveEntry {
    static constexpr std::uint32_t is_last = 1U << 31;  // in `key`

    std::uint64_t address;
    std::uint16_t request;
    std::uint16_t bytes;
    std::uint32_t key;
};

struct CompletionEntry {
    // In `flags`. The lowest bit is the phase, and bits 4 to 6 are the operation.
    static constexpr unsigned of_send_queue = 1U << 1;
    static constexpr unsigned of_receive_queue = 1U << 2;
    static constexpr unsigned with_immediate = 1U << 3;
    static constexpr unsigned unsolicited = 1U << 7;
    static constexpr std::uint16_t stranger = 0xffff;  // in place of an address handle

    Operation operation() const { return static_cast<Operation>((flags >> 4U) & 7U); }
    bool has(unsigned flag) const { return (flags & flag) != 0; }

    std::uint16_t request;
    Outcome outcome;
    std::uint8_t flags;
    std::uint16_t queue_pair;
    std::uint16_t bytes;
    std::uint16_t address_handle;
    std::uint16_t source;
    std::uint32_t immediate;
    // A stranger's GID, or the upper 16 bits of a write's size.
    std::array<std::uint8_t, 16> more;
};

static_assert(sizeof(SendEntry) == 64 && sizeof(ReceiveEntry) == 16 &&
              sizeof(CompletionEntry) == 32);

// A view of one queue. Its doorbell counts the entries that the process has posted or, for
// completions, taken.
template <typename Entry>
struct Ring {
    static constexpr std::size_t head_bytes = 64;
    static std::size_t bytes_for(std::size_t size) { return head_bytes + (size * sizeof(Entry)); }

    Ring() = default;
    Ring(std::byte* memory, std::uint32_t its_size)
        : doorbell(reinterpret_cast<std::uint32_t*>(memory)),
          entries(reinterpret_cast<Entry*>(memory + head_bytes)),
          size(its_size) {}

    Entry& operator[](std::uint32_t count) const { return entries[count & (size - 1)]; }
    // It flips each time round.
    unsigned phase_at(std::uint32_t count) const { return (count & size) != 0 ? 1 : 0; }
    std::uint16_t rung() const {
        return static_cast<std::uint16_t>(
            std::atomic_ref(*doorbell).load(std::memory_order_acquire));
    }
    void ring(std::uint16_t count) const {
        std::atomic_ref(*doorbell).store(count, std::memory_order_release);
    }

    std::uint32_t* doorbell = nullptr;
    Entry* entries = nullptr;
    std::uint32_t size = 0;  // a power of 2
};

// A NIC's address. Its last byte is the NIC's number, and so is an address handle for it.
inline std::array<std::uint8_t, 16> gid_of(std::size_t nic) {
    return {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, static_cast<std::uint8_t>(nic)};
}

}  // namespace efa
