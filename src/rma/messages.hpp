#pragma once

#include <cstdint>
#include <variant>

#include "base/codec.hpp"

// What engines say to each other. Messages may overtake one another, so requests are numbered.
namespace farside::rma {

// From an initiator to a target.

// Opens a lane.
struct Hello {
    std::uint64_t cookie = 0;  // for the answers to carry
    std::uint64_t caller = 0;  // the same on all lanes that share one sequence of requests
    ByteView endpoint;         // where the answers go
    static void fields(auto& self, auto& codec) { codec(self.cookie, self.caller, self.endpoint); }
};

// Closes it, and gives back all its loans.
struct Goodbye {
    static void fields(auto& /*self*/, auto& /*codec*/) {}
};

// The target applies a caller's requests in the order of their numbers, which count up from 0. It
// answers each once: with a Reply if it has something to say, and otherwise in a Receipt.
struct Request {
    // The most that may be numbered beyond the oldest that is unanswered.
    static constexpr std::uint8_t widest_window = 32;

    std::uint64_t number = 0;
};

// See batch.hpp.
struct Records : Request {
    bool prompt = false;  // if not, its receipt may wait for a message to ride on
    ByteView records;
    static void fields(auto& self, auto& codec) {
        codec(self.number, self.prompt);
        codec(self.records);
    }
};

// Asks for leave to reach a region without the target's CPU. A wrong key makes providers hang or
// drop the connection, so the target vouches for it first, and recalls it before it goes.
struct Borrow : Request {
    std::uint64_t region = 0;
    std::uint64_t loan = 0;
    ByteView key_checksum;
    static void fields(auto& self, auto& codec) {
        codec(self.number, self.region, self.loan, self.key_checksum);
    }
};

struct GiveBack {
    std::uint64_t region = 0;
    std::uint64_t loan = 0;
    static void fields(auto& self, auto& codec) { codec(self.region, self.loan); }
};

// From a target to an initiator.

struct Welcome {
    std::uint64_t token = 0;  // for the lane's later messages to carry
    static void fields(auto& self, auto& codec) { codec(self.token); }
};

struct Reply {
    std::uint64_t number = 0;
    Fault fault = Fault::none;
    std::uint64_t value = 0;  // the milliseconds that a loan lasts, or the region that is refused
    ByteView data;
    static void fields(auto& self, auto& codec) {
        codec(self.number, self.fault, self.value);
        codec(self.data);
    }
};

struct Recall {
    std::uint64_t loan = 0;
    static void fields(auto& self, auto& codec) { codec(self.loan); }
};

struct Closing {
    static void fields(auto& /*self*/, auto& /*codec*/) {}
};

// Says that a run of requests has been applied. It rides on any message that goes the right way.
struct Receipt {
    std::uint64_t cookie = 0;
    std::uint64_t first = 0;
    std::uint8_t count = 0;
    static void fields(auto& self, auto& codec) { codec(self.cookie, self.first, self.count); }
};

// For a receipt that cannot wait.
struct Blank {
    static void fields(auto& /*self*/, auto& /*codec*/) {}
};

struct Message {
    static constexpr std::uint8_t version = 1;
    // The most that any message needs beside its records or data.
    static constexpr std::size_t overhead = 48;

    // A secret of the recipient's: its engine's id in a Hello, and then the lane's token or cookie.
    std::uint64_t to = 0;
    std::variant<Hello, Goodbye, Records, Borrow, GiveBack, Welcome, Reply, Recall, Closing, Blank>
        body;
    // The mailroom adds these two.
    std::uint8_t window = Request::widest_window;  // the one that the sender's callers must keep to
    Receipt receipt = {};  // NOLINT(*-redundant-member-init): so that it can be left out

    // Replaces what `out` holds.
    void encode(Blob& out) const;
    // Throws unless it is well formed, apart from its records. The result points into `bytes`.
    static Message decode(ByteView bytes);
};

}  // namespace farside::rma
