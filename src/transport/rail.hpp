#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/codec.hpp"
#include "os/fd.hpp"
#include "os/mapping.hpp"
#include "transport/address.hpp"

namespace farside {

struct RailInfo {
    RailAddress address;
    std::string pci_address;  // empty if unknown
    std::uint32_t latency_ns = 0;
    std::uint32_t megabytes_per_second = 0;
    std::size_t max_transfer = 0;  // 0 if it has only messages, and registers nothing
    std::size_t queue_depth = 0;
    bool within_host = false;  // it passes descriptors, and the CPU makes its transfers
    bool pins = false;         // registered pages must not be replaced
    // A socket's transfers cannot be called back, and may land long after their link has failed. So
    // they suit only a peer that has no other lane, and whose loss is the end of everything.
    bool lingers = false;
    bool needs_descriptors = false;
    bool takes_cuda = false;
    bool takes_dma_buf = false;

    bool takes(const RegionOptions& options) const {
        return max_transfer != 0 && (options.type == MemoryType::host || takes_cuda) &&
               (!options.dma_buf || takes_dma_buf);
    }
};

// Memory that one rail knows. Destroying it withdraws the key.
struct RailMemory {
    RailMemory() = default;
    RailMemory(const RailMemory&) = delete;
    RailMemory& operator=(const RailMemory&) = delete;
    virtual ~RailMemory() = default;

    void* descriptor = nullptr;
    std::uint64_t key = 0;
    std::uint64_t base = 0;  // what peers call its first byte
};

// One rail's name for a peer's endpoint.
using Destination = std::uint64_t;

// The bytes of one message.
using Parts = std::span<const ByteView>;

inline Blob joined(Parts parts) {
    Blob whole;
    for (const ByteView part : parts) whole.insert(whole.end(), part.begin(), part.end());
    return whole;
}

struct Transfer {
    bool write = false;
    os::Bytes local;
    void* descriptor = nullptr;
    std::uint64_t address = 0;
    std::uint64_t key = 0;
    std::uint64_t serial = 0;  // for its event
};

enum class Post : std::uint8_t {
    done,
    posted,     // an event will follow
    retry,      // poll, and try again
    forbidden,  // this peer takes only messages
};

class Rail;

// What a poll finds. The handlers may use the rail.
class RailEvents {
  public:
    virtual void on_message(Rail& rail, ByteView message, os::Fd file) = 0;
    // The data has arrived, unless there is an `error`.
    virtual void on_transfer(std::uint64_t serial, std::string_view error) = 0;
    virtual void on_lost(Rail& rail, Destination destination, std::string_view why) = 0;

  protected:
    RailEvents() = default;
    RailEvents(const RailEvents&) = default;
    RailEvents& operator=(const RailEvents&) = default;
    ~RailEvents() = default;
};

// One way out of this process. It keeps no order, and when a link fails it may lose or delay
// anything without a word. Nothing here blocks, and only one thread may use it at a time. Failures
// are thrown, unless they come as events.
class Rail {
  public:
    Rail() = default;
    Rail(const Rail&) = delete;
    Rail& operator=(const Rail&) = delete;
    virtual ~Rail() = default;

    const RailInfo& info() const { return info_; }

    // `writable` says that transfers may store there. If the rail pins, this may block, and may run
    // beside its other calls.
    virtual std::unique_ptr<RailMemory> register_memory(os::Bytes range,
                                                        const RegionOptions& options,
                                                        bool writable) = 0;

    // The same endpoint gives the same destination.
    virtual Destination resolve(ByteView endpoint) = 0;
    // Copies the message, or returns false to be retried. `file` is -1 unless within a host.
    virtual bool send(Destination destination, Parts message, int file) = 0;
    virtual Post transfer(Destination destination, const Transfer& transfer) = 0;
    // Whether its queue is full, and nothing has left it since the last call.
    virtual bool is_clogged() { return false; }
    // Takes back every buffer, by failing all that is under way. Its endpoint then has another
    // address. Returns false if it cannot.
    virtual bool restart(RailEvents& /*events*/) { return false; }

    // Returns whether anything happened.
    virtual bool poll(RailEvents& events) = 0;
    // Whether closing now could lose a message.
    virtual bool sending() const = 0;
    // A descriptor that becomes readable when a poll is due, or -1 if there is none.
    virtual int wait_fd() const = 0;
    // False if a poll is due already.
    virtual bool ready_to_wait() = 0;

  protected:
    RailInfo info_;
};

}  // namespace farside
