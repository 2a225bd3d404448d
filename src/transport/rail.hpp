// A rail is one way out of this process: a Domain, and the Endpoints that workers open on it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/operations.hpp"
#include "cpu/access.hpp"
#include "os/fd.hpp"
#include "os/memory/mapping.hpp"
#include "transport/address.hpp"
#include "transport/lent_queue.hpp"

namespace farside {

// Estimates, for ranking.
inline constexpr std::uint32_t socket_latency_ns = 15'000;
// For a link of that speed, which is 0 if it is unknown.
constexpr std::uint32_t megabytes_per_second_at(long megabits) {
    return static_cast<std::uint32_t>((megabits > 0 ? megabits : 10'000) / 8);
}

struct RailInfo {
    RailAddress address;      // that of the domain's first endpoint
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
    bool takes_lists = false;  // see Outgoing::list
    bool needs_descriptors = false;
    bool takes_immediates = false;
    // A write is known to be in memory only once some of it has been read back.
    bool reads_writes_back = false;
    bool takes_cuda = false;
    bool takes_dma_buf = false;
    bool lends_queues = false;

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
    std::uint64_t base = 0;       // what peers call its first byte
    std::uint32_t local_key = 0;  // for the entries of a LentQueue
};

// One endpoint's name for a peer's.
using Destination = std::uint64_t;

// A message to send: its head, and then its payload.
struct Outgoing {
    ByteView head;
    ByteView payload;
    // If this is set, the rail may gather from the payload, until it reports this to on_done().
    void* context = nullptr;
    int file = -1;      // only within a host
    bool more = false;  // another post to this endpoint follows at once
    bool bulk = false;  // it should queue behind the messages that are gathered
    // The rail may gather from the payload, without a report, until let_go() names its memory.
    bool lasts = false;
    // More of the payload, on the same terms. Only for a rail that takes lists.
    std::span<const os::Bytes> list = {};

    std::size_t payload_bytes() const {
        std::size_t bytes = payload.size();
        for (const os::Bytes piece : list) bytes += piece.size();
        return bytes;
    }
    std::size_t size() const { return head.size() + payload_bytes(); }
    void copy_to(std::byte* out) const {
        std::memcpy(out, head.data(), head.size());
        if (!payload.empty()) cpu::copy(out + head.size(), payload.data(), payload.size());
        out += head.size() + payload.size();
        for (const os::Bytes piece : list) {
            cpu::copy(out, piece.data(), piece.size());
            out += piece.size();
        }
    }
    Blob joined() const {
        Blob whole(size());
        copy_to(whole.data());
        return whole;
    }
};

// Reads or writes of a peer's registered memory.
struct Transfer {
    bool write = false;
    std::span<const Piece> pieces;
    void* descriptor = nullptr;  // of them all
    std::uint64_t base = 0;      // what their offsets count from
    std::uint64_t key = 0;
    void* context = nullptr;  // for on_done()
    // For the target, after the data of each piece that is written.
    std::optional<std::uint32_t> immediate = std::nullopt;
    bool more = false;
};

enum class Post : std::uint8_t {
    done,    // the rail has no more use for the caller's memory
    posted,  // on_done() will follow
    retry,   // poll, and try again
};

// What a poll finds. The handlers may post to the endpoint, and do not throw.
class EndpointEvents {
  public:
    // A message that is longer than this may be received in place.
    static constexpr std::size_t head_bytes = 64;

    // Where consecutive bytes go.
    using Places = std::span<const os::Bytes>;

    // Where the payload after that head belongs, beyond the bytes that have `arrived` there, and as
    // far as those tell: nothing if the message is wanted whole, and no places if it is to be
    // dropped. The answer holds only until the next event, or the end of the poll. So a rail that
    // gets a payload bit by bit asks again for each.
    virtual std::optional<Places> place(ByteView head, std::size_t payload_bytes,
                                        std::size_t arrived) = 0;
    // All of the payload is in its place.
    virtual void on_placed(ByteView head) = 0;
    // `file` is -1, or a descriptor that stays open during the call.
    virtual void on_message(ByteView message, int file) = 0;
    virtual void on_immediate(std::uint32_t data) = 0;
    // The rail has let go of the caller's memory. Without an `error`, a transfer has arrived.
    virtual void on_done(void* context, std::string_view error) = 0;
    virtual void on_lost(Destination destination, std::string_view why) = 0;

    // For a rail that has all of a message in a buffer of its own.
    void deliver(ByteView message, int file = -1) {
        if (message.size() <= head_bytes || !try_place(message)) on_message(message, file);
    }

    // Returns how many of the bytes had a place.
    static std::size_t scatter(ByteView bytes, Places places) {
        std::size_t done = 0;
        for (auto place = places.begin(); place != places.end() && done != bytes.size(); ++place) {
            const std::size_t count = std::min(place->size(), bytes.size() - done);
            cpu::copy(place->data(), bytes.data() + done, count);
            done += count;
        }
        return done;
    }

  protected:
    EndpointEvents() = default;
    EndpointEvents(const EndpointEvents&) = default;
    EndpointEvents& operator=(const EndpointEvents&) = default;
    ~EndpointEvents() = default;

  private:
    [[gnu::noinline]] bool try_place(ByteView message) {
        const ByteView head = message.first(head_bytes);
        const ByteView payload = message.subspan(head_bytes);
        for (std::size_t arrived = 0; arrived != payload.size();) {
            const std::optional<Places> places = place(head, payload.size(), arrived);
            if (!places || places->empty()) return places.has_value();
            arrived += scatter(payload.subspan(arrived), *places);
        }
        on_placed(head);
        return true;
    }
};

namespace shm {
class CrossMemory;
}

// It keeps no order, and when a link fails it may lose or delay anything without a word. Nothing
// here blocks, and only one thread may use it at a time. Failures are thrown, unless they come as
// events.
class Endpoint {
  public:
    // Where transfers come from, if a target must resolve that first.
    struct Origin {
        Blob name;
        std::uint32_t serial = 0;  // rises when the name changes
    };

    Endpoint() = default;
    Endpoint(const Endpoint&) = delete;
    Endpoint& operator=(const Endpoint&) = delete;
    virtual ~Endpoint() = default;

    // It never changes.
    virtual const Blob& name() const { return name_; }
    virtual const Origin& origin() const { return origin_; }

    // The same name gives the same destination, until release() gives back all that it holds.
    virtual Destination resolve(ByteView name) = 0;
    virtual void release(Destination destination) = 0;

    virtual Post send(Destination destination, const Outgoing& message) = 0;
    // Returns how many of the pieces it has posted. Unless that is 0, one on_done() follows for
    // them all. Only for a rail that has transfers, and not within a host, where cross_memory()
    // serves.
    virtual std::size_t transfer(Destination /*destination*/, const Transfer& /*transfer*/) {
        throw Error(Fault::unsupported, "this rail carries only messages");
    }
    // Null if the kernel cannot copy between us and that process.
    virtual std::shared_ptr<shm::CrossMemory> cross_memory(Destination /*to*/) { return nullptr; }
    // Has on_done() come for that post, even if its peer never answers. Other posts go on.
    virtual void take_back(void* /*context*/) {}
    // Afterwards no message that `lasts` refers to that memory.
    virtual void let_go(ByteView /*range*/) {}
    // Discards all that is on its way there, if the rail can. To the link's other users it is lost.
    virtual void reset(Destination /*to*/) {}
    // For an error's message: the ways to that peer that have been tried, and how each has failed.
    virtual std::string describe_attempts(Destination /*to*/) const { return ""; }

    // Returns whether anything happened.
    virtual bool poll(EndpointEvents& events) = 0;
    // Comes a few times a second.
    virtual void tick() {}
    // Whether closing now could lose a message.
    virtual bool sending() const = 0;
    // A descriptor that becomes readable when a poll is due. It is -1 if one is due already, or if
    // nothing would tell.
    virtual int prepare_to_wait() = 0;

  protected:
    Blob name_;
    Origin origin_;
};

// Any thread may use it.
class Domain {
  public:
    Domain() = default;
    Domain(const Domain&) = delete;
    Domain& operator=(const Domain&) = delete;
    virtual ~Domain() = default;

    const RailInfo& info() const { return info_; }

    // `writable` says that transfers may store there. This may block.
    virtual std::unique_ptr<RailMemory> register_memory(os::Bytes range,
                                                        const RegionOptions& options,
                                                        bool writable) = 0;
    // The first has the address in info(), and must outlast all registrations.
    virtual std::unique_ptr<Endpoint> open_endpoint() = 0;
    // The NIC may round `entries` up.
    virtual std::unique_ptr<LentQueue> lend_queue(std::size_t /*entries*/) {
        throw Error(Fault::unsupported, "this rail lends no queues");
    }

  protected:
    RailInfo info_;
};

}  // namespace farside
