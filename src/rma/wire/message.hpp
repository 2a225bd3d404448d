// What engines say to each other. Messages may overtake one another, be lost, or come twice.
//
// An initiator numbers its requests to one target from 0, within a session. The target applies each
// once. It answers in an ack, or with a reply if it has more to say, and a request that comes again
// gets its answer again.
#pragma once

#include <optional>

#include "base/codec.hpp"
#include "memory/gpu_mapping.hpp"
#include "memory/key.hpp"
#include "transport/rail.hpp"

namespace farside::rma {

// The most requests that may be numbered from the oldest that is unanswered.
inline constexpr std::uint8_t widest_window = 32;

// The payload of most is the structure of that name, below.
enum class Kind : std::uint8_t {
    // From an initiator to a target.
    hello,
    close,  // apply no more of this session's requests
    goodbye,
    give_back,
    // The requests.
    batch,  // its payload is records: see batch.hpp
    lease,
    withdraw,
    signal,      // a Count, and records that wait for it. With no payload, it takes them back
    read,        // a stripe of a get. Its payload is a table of extents
    write,       // a stripe of a put
    write_list,  // one with a table of extents before its data. Its head's `offset` counts them
    // From a target to an initiator.
    data,   // answers a read
    reply,  // what a batch has fetched, a Grant, or whether a key has been withdrawn
    refusal,
    ack,  // has nothing but its head
    welcome,
    recall,
    turned_away,  // answers a Hello that the target lacks the resources for
    closed,       // no more of this session's requests will be applied
};

// Says that some requests have been applied. It rides on any message that goes the right way.
struct Ack {
    std::uint64_t cookie = 0;
    std::uint64_t first = 0;
    std::uint32_t applied = 0;  // bit i is for first + i
};

// How every message starts.
struct Head {
    std::uint8_t version = protocol_version;
    Kind kind = Kind::ack;
    std::uint8_t window = widest_window;  // the one that the sender's initiators must keep to
    std::uint8_t prompt = 0;              // if 0, a request's ack may wait for a ride
    std::uint32_t payload_bytes = 0;
    // A secret of the recipient's: its engine's id in a Hello, and then the lane's token or cookie.
    std::uint64_t to = 0;
    std::uint64_t number = 0;  // of a request, or of the one that is answered
    std::uint8_t lead = 0;     // of that number, over the oldest that is unanswered
    std::uint8_t follows = 0;  // a batch waits for the request that much earlier, unless this is 0
    std::uint16_t epoch = 0;   // the session's, as a Welcome has told it
    std::uint32_t acked = 0;
    std::uint64_t ack_cookie = 0;
    std::uint64_t ack_first = 0;
    // Only a stripe's head has these.
    std::uint64_t region = 0;
    std::uint64_t offset = 0;

    static constexpr std::size_t usual_size = 48;

    [[gnu::always_inline]] static Head of(Kind kind, std::uint64_t to, std::uint64_t number = 0) {
        return {.kind = kind, .to = to, .number = number};
    }
    // Returns false unless it is well formed, and fits a message of `total` bytes.
    [[gnu::always_inline]] bool try_read(ByteView start, std::size_t total) {
        if (start.size() < usual_size) return false;
        std::memcpy(static_cast<void*>(this), start.data(), usual_size);
        if (version != protocol_version || window - 1U >= widest_window) return false;
        if (!is_stripe()) return kind <= Kind::closed && usual_size + payload_bytes == total;
        if (sizeof(Head) + payload_bytes != total) return false;
        *this = of_placed(start);
        return true;
    }
    static std::optional<Head> read(ByteView start, std::size_t total) {
        Head head;
        return head.try_read(start, total) ? std::optional(head) : std::nullopt;
    }
    // The same bytes as bytes() has, unless it is a stripe's. Word by word, it can stay in
    // registers.
    [[gnu::always_inline]] void write_to(std::byte* out) const {
        const auto put = [&](std::uint64_t word) __attribute__((always_inline)) {
            std::memcpy(out, &word, sizeof word);
            out += sizeof word;
        };
        const auto at = [](unsigned byte, std::uint64_t field) { return field << (8 * byte); };
        put(version | at(1, static_cast<std::uint8_t>(kind)) | at(2, window) | at(3, prompt) |
            at(4, payload_bytes));
        put(to);
        put(number);
        put(lead | at(1, follows) | at(2, epoch) | at(4, acked));
        put(ack_cookie);
        put(ack_first);
    }

    // For bytes that read() has accepted as a stripe's.
    static Head of_placed(ByteView bytes) {
        Head head;
        std::memcpy(static_cast<void*>(&head), bytes.data(), sizeof head);
        return head;
    }

    bool is_for_target() const { return kind <= Kind::write_list; }
    bool is_request() const { return kind >= Kind::batch && kind <= Kind::write_list; }
    bool is_stripe() const { return kind >= Kind::read && kind <= Kind::data; }
    std::size_t size() const { return is_stripe() ? sizeof(Head) : usual_size; }
    ByteView bytes() const { return {reinterpret_cast<const std::byte*>(this), size()}; }
};
static_assert(sizeof(Head) == EndpointEvents::head_bytes &&
              offsetof(Head, region) == Head::usual_size);

// Opens a lane, or asks whether it still works.
struct Hello {
    static constexpr Kind kind = Kind::hello;

    std::uint64_t cookie = 0;  // for the answers to carry
    std::uint64_t session = 0;
    std::uint32_t timeout_ms = 0;  // the initiator's
    // The Welcome repeats it.
    struct Probe {
        std::uint32_t tick = 0;
        bool bulk = false;         // it has queued behind the lane's stripes
        std::uint32_t origin = 0;  // the serial
        static void fields(auto& self, auto& codec) { codec(self.tick, self.bulk, self.origin); }
    } probe;
    ByteView endpoint;  // where the answers go
    ByteView origin;    // where transfers will come from
    // Earlier sessions that have failed, and whose requests must now be dropped.
    std::vector<std::uint64_t> replaces;

    static void fields(auto& self, auto& codec) {
        codec(self.cookie, self.session, self.timeout_ms, self.probe, self.endpoint, self.origin,
              self.replaces);
    }
};

// Answers a Hello, or a request of an earlier epoch.
struct Welcome {
    static constexpr Kind kind = Kind::welcome;

    std::uint64_t token = 0;  // for the lane's later messages to carry
    std::uint64_t nonce = 0;  // changes if the target has forgotten which requests it has applied
    Hello::Probe probe;
    bool wants_hello = false;  // the lane has long been quiet

    static void fields(auto& self, auto& codec) {
        codec(self.token, self.nonce, self.probe, self.wants_hello);
    }
};

// Ends a session, and gives back all its leases.
struct Goodbye {
    static constexpr Kind kind = Kind::goodbye;

    bool clean = false;  // no packet of a transfer that has failed can still be on its way

    static void fields(auto& self, auto& codec) { codec(self.clean); }
};

// Asks for leave to reach a region without the target's CPU. A wrong key makes providers hang or
// drop the connection, so the target vouches for it first, and recalls it before it goes.
struct LeaseRequest {
    std::uint64_t region = 0;
    std::uint64_t lease = 0;
    ByteView key_checksum;

    static void fields(auto& self, auto& codec) {
        codec(self.region, self.lease, self.key_checksum);
    }
};

struct Grant {
    std::uint64_t gate = 0;  // the key for cross-memory copies
    bool has_new_rails = false;
    std::vector<Key::OnRail> rails;  // if so, these replace the key's
    GpuExport gpu = {};              // unless it is empty, the message's file is a SharedGate
    int file = -1;                   // for the message, and not a field

    static void fields(auto& self, auto& codec) {
        codec(self.gate, self.has_new_rails, self.rails, self.gpu);
    }
};

struct Recall {
    static constexpr Kind kind = Kind::recall;

    std::uint64_t region = 0;
    std::uint64_t lease = 0;
    bool final = false;  // if not, only a rail's key is changing

    static void fields(auto& self, auto& codec) { codec(self.region, self.lease, self.final); }
};

struct GiveBack {
    static constexpr Kind kind = Kind::give_back;

    std::uint64_t region = 0;
    std::uint64_t lease = 0;
    bool clean = false;  // as in a Goodbye

    static void fields(auto& self, auto& codec) { codec(self.region, self.lease, self.clean); }
};

// A transfer with that key has failed, and its packets must not land later. The reply is a bool:
// whether the key is dead yet.
struct Withdraw {
    std::uint64_t region = 0;
    std::uint8_t rail = 0;
    std::uint64_t key = 0;

    static void fields(auto& self, auto& codec) { codec(self.region, self.rail, self.key); }
};

// The immediate data of a write is a lane's token, with the number of one of its session's counters
// in the lowest bits. Counter 0 only says that the initiator is there.
inline constexpr std::uint32_t counters_per_session = 64;
constexpr std::uint32_t immediate_for(std::uint64_t token, std::uint8_t counter = 0) {
    return (static_cast<std::uint32_t>(token) & ~(counters_per_session - 1)) | counter;
}

// How many writes have ever been posted for one counter. It is sent as it lies in memory.
struct Count {
    std::uint32_t counter = 0;
    std::uint32_t total = 0;

    static void fields(auto& self, auto& codec) { codec(self.counter, self.total); }
};

// A signal that has been taken back is refused as `cancelled`.
struct Refusal {
    static constexpr Kind kind = Kind::refusal;

    Fault fault = Fault::none;
    std::uint64_t region = 0;

    static void fields(auto& self, auto& codec) { codec(self.fault, self.region); }
};

// The result lasts until `scratch` is used again.
template <typename Body>
ByteView encode(const Body& body, Blob& scratch) {
    scratch.clear();
    Encoder{scratch}(body);
    return scratch;
}

// Throws unless it is well formed. The result may point into the payload.
template <typename Body>
Body decode(ByteView payload) {
    Body body{};
    Decoder decoder(payload, "message");
    decoder(body);
    decoder.finish();
    return body;
}

}  // namespace farside::rma
