#pragma once

#include <array>
#include <cstdint>
#include <variant>
#include <vector>

#include "base/codec.hpp"

// What engines say to each other. Messages may overtake one another, be lost, or come twice, so
// requests are numbered.
namespace farside::rma {

// From an initiator to a target.

// Opens a lane, or asks whether it still works.
struct Hello {
    std::uint64_t cookie = 0;    // for the answers to carry
    std::uint64_t caller = 0;    // the same on all lanes that share one sequence of requests
    std::uint64_t replaces = 0;  // a caller that has failed, and whose requests must now be dropped
    ByteView endpoint;           // where the answers go
    static void fields(auto& self, auto& codec) {
        codec(self.cookie, self.caller, self.replaces, self.endpoint);
    }
};

// Closes all the caller's lanes, and gives back all its loans.
struct Goodbye {
    static void fields(auto& /*self*/, auto& /*codec*/) {}
};

// The target applies each of a caller's requests once, in the order of their numbers, which count
// up from 0. It answers with a Reply if it has something to say, and otherwise in a Receipt. One
// that comes again gets its answer again.
struct Request {
    // The most that may be numbered beyond the oldest that is unanswered.
    static constexpr std::uint8_t widest_window = 32;

    std::uint64_t number = 0;
    std::uint8_t lead = 0;  // over the oldest that is unanswered
};

// Its records are the payload. See batch.hpp.
struct Records : Request {
    bool prompt = false;  // if not, its receipt may wait for a message to ride on
    bool stripe = false;  // of a large operation, and so applied without waiting for its turn
    static void fields(auto& self, auto& codec) {
        codec(self.number, self.lead, self.prompt, self.stripe);
    }
};

// Asks for leave to reach a region without the target's CPU. A wrong key makes providers hang or
// drop the connection, so the target vouches for it first, and recalls it before it goes.
struct Borrow : Request {
    std::uint64_t region = 0;
    std::uint64_t loan = 0;
    ByteView key_checksum;
    static void fields(auto& self, auto& codec) {
        codec(self.number, self.lead, self.region, self.loan, self.key_checksum);
    }
};

struct GiveBack {
    std::uint64_t region = 0;
    std::uint64_t loan = 0;
    static void fields(auto& self, auto& codec) { codec(self.region, self.loan); }
};

// From a target to an initiator.

// Answers a Hello. It also comes unasked when a rail has a new endpoint.
struct Welcome {
    struct Move {
        std::uint8_t rail = 0;
        Blob endpoint;
        static void fields(auto& self, auto& codec) { codec(self.rail, self.endpoint); }
    };

    std::uint64_t token = 0;    // for the lane's later messages to carry
    std::uint64_t session = 0;  // changes if the target has forgotten which requests it has applied
    std::vector<Move> moves;    // since the engine's first address
    static void fields(auto& self, auto& codec) { codec(self.token, self.session, self.moves); }
};

// What was fetched is the payload.
struct Reply {
    std::uint64_t number = 0;
    Fault fault = Fault::none;
    std::uint64_t value = 0;  // the milliseconds that a loan lasts, or the region that is refused
    static void fields(auto& self, auto& codec) { codec(self.number, self.fault, self.value); }
};

struct Recall {
    std::uint64_t loan = 0;
    static void fields(auto& self, auto& codec) { codec(self.loan); }
};

struct Closing {
    static void fields(auto& /*self*/, auto& /*codec*/) {}
};

// Says that some requests have been applied. It rides on any message that goes the right way.
struct Receipt {
    std::uint64_t cookie = 0;
    std::uint64_t first = 0;
    std::uint32_t applied = 0;  // bit i is for first + i
    static void fields(auto& self, auto& codec) { codec(self.cookie, self.first, self.applied); }
};

// For a receipt that cannot wait, or to try a link.
struct Blank {
    static void fields(auto& /*self*/, auto& /*codec*/) {}
};

struct Message {
    static constexpr std::uint8_t version = 1;
    // The most that any message needs beside its payload.
    static constexpr std::size_t overhead = 56;

    // A secret of the recipient's: its engine's id in a Hello, and then the lane's token or cookie.
    std::uint64_t to = 0;
    std::variant<Hello, Goodbye, Records, Borrow, GiveBack, Welcome, Reply, Recall, Closing, Blank>
        body;
    // NOLINTBEGIN(*-redundant-member-init): so that they can be left out
    ByteView payload = {};
    ByteView more_payload = {};  // for a sender that has it in two places
    // The mailroom adds these two.
    std::uint8_t window = Request::widest_window;  // the one that the sender's callers must keep to
    Receipt receipt = {};
    // NOLINTEND(*-redundant-member-init)

    // Only what precedes the payload is copied, to `heading`.
    std::array<ByteView, 3> encode(Blob& heading) const;
    Blob encode() const;
    // Throws unless it is well formed, apart from its records. The result points into `bytes`.
    static Message decode(ByteView bytes);
};

}  // namespace farside::rma
