#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "base/codec.hpp"
#include "transport/operations.hpp"

// What engines say to each other. Messages may overtake one another.
namespace farside::rma {

// From an initiator to a target.

// Opens a lane.
struct Hello {
    std::uint64_t cookie = 0;  // for the answers to carry
    ByteView endpoint;         // where they go
    static void fields(auto& self, auto& codec) { codec(self.cookie, self.endpoint); }
};

// Closes it, and gives back all its loans.
struct Goodbye {
    static void fields(auto& /*self*/, auto& /*codec*/) {}
};

struct Extent {
    static constexpr std::size_t encoded_bytes = 10;

    std::uint64_t offset = 0;
    std::uint16_t bytes = 0;
    static void fields(auto& self, auto& codec) { codec(self.offset, self.bytes); }
};

// Each request gets one Reply, once it has been applied.
struct Request {
    std::uint64_t serial = 0;
    std::uint64_t region = 0;
};

struct Put : Request {
    std::vector<Extent> extents;
    ByteView data;
    static void fields(auto& self, auto& codec) {
        codec(self.serial, self.region, self.extents, self.data);
    }
};

struct Get : Request {
    std::vector<Extent> extents;
    static void fields(auto& self, auto& codec) { codec(self.serial, self.region, self.extents); }
};

struct Update : Request {
    std::uint64_t offset = 0;
    Atomic atomic;
    static void fields(auto& self, auto& codec) {
        codec(self.serial, self.region, self.offset, self.atomic.op, self.atomic.width,
              self.atomic.operand, self.atomic.expected);
    }
};

// See batch.hpp.
struct Records : Request {
    ByteView records;
    static void fields(auto& self, auto& codec) { codec(self.serial, self.region, self.records); }
};

// Asks for leave to reach a region without the target's CPU. A wrong key makes providers hang or
// drop the connection, so the target vouches for it first, and recalls it before it goes.
struct Borrow : Request {
    std::uint64_t loan = 0;
    ByteView key_checksum;
    static void fields(auto& self, auto& codec) {
        codec(self.serial, self.region, self.loan, self.key_checksum);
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
    std::uint64_t serial = 0;
    Fault fault = Fault::none;
    std::uint64_t value = 0;  // a word's old value, or the milliseconds that a loan lasts
    ByteView data;
    static void fields(auto& self, auto& codec) {
        codec(self.serial, self.fault, self.value, self.data);
    }
};

struct Recall {
    std::uint64_t loan = 0;
    static void fields(auto& self, auto& codec) { codec(self.loan); }
};

struct Closing {
    static void fields(auto& /*self*/, auto& /*codec*/) {}
};

struct Message {
    static constexpr std::uint8_t version = 1;
    // The most that any message needs beside its extents and data.
    static constexpr std::size_t overhead = 32;

    // A secret of the recipient's: its engine's id in a Hello, and then the lane's token or cookie.
    std::uint64_t to = 0;
    std::variant<Hello, Goodbye, Put, Get, Update, Borrow, GiveBack, Welcome, Reply, Recall,
                 Closing, Records>
        body;

    // Replaces what `out` holds.
    void encode(Blob& out) const;
    // Throws unless it is well formed. The result points into `bytes`.
    static Message decode(ByteView bytes);
};

}  // namespace farside::rma
