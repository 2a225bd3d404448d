#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "base/codec.hpp"

// What the ends of a connection tell each other. Each gets the other's messages in order.
//
// The receiver offers every buffer. The nth send with a tag belongs in the nth buffer with that
// tag. A short one goes in a message, even before its offer has come. Any other is a put into the
// buffer, whose signal stores its size, plus one, in a word of the receiver's.
namespace farside::nccl {

// Who is at one end.
struct Party {
    std::uint64_t box = 0;  // for its messages
    std::string name;
    ByteView address;
    ByteView rails;  // those of its device
    static void fields(auto& self, auto& codec) {
        codec(self.box, self.name, self.address, self.rails);
    }
};

// From a sender to a listener.
struct Call : Party {};

// From a caller that is still waiting for its Answer. It is refused if none will come.
struct Knock {
    std::uint64_t box = 0;  // the caller's

    static void fields(auto& self, auto& codec) { codec(self.box); }
};

struct Answer {
    Party receiver;
    ByteView words;  // their region's key
    static void fields(auto& self, auto& codec) { codec(self.receiver, self.words); }
};

struct Registered {
    ByteView key;
    static void fields(auto& self, auto& codec) { codec(self.key); }
};

struct Deregistered {
    std::uint64_t region = 0;
    static void fields(auto& self, auto& codec) { codec(self.region); }
};

// Offers are numbered from 0, in the order of their messages.
struct Offer {
    std::int32_t tag = 0;
    std::uint32_t bytes = 0;
    std::uint64_t region = 0;
    std::uint64_t offset = 0;
    std::uint16_t word = 0;
    static void fields(auto& self, auto& codec) {
        codec(self.tag, self.bytes, self.region, self.offset, self.word);
    }
};

// For the first buffer with its tag that no other message has taken, from that offer on.
struct Eager {
    static constexpr std::size_t longest = 8192;
    static constexpr std::size_t overhead = 1 + 8 + 4 + 2;
    // The most that may be sent ahead of their offers.
    static constexpr std::size_t most_early = 32;

    std::uint64_t first_offer = 0;
    std::int32_t tag = 0;
    ByteView data;
    static void fields(auto& self, auto& codec) { codec(self.first_offer, self.tag, self.data); }
};

// The last from either end.
struct Closed {
    bool too_large = false;  // because a send was, for its buffer
    static void fields(auto& self, auto& codec) { codec(self.too_large); }
};

// One rank's part in a Group's collective call.
struct Share {
    std::uint32_t rank = 0;
    bool is_leaving = false;  // instead
    ByteView bytes;
    std::uint64_t round = 0;
    static void fields(auto& self, auto& codec) {
        codec(self.rank, self.is_leaving, self.bytes, self.round);
    }
};

using Message =
    std::variant<Call, Answer, Registered, Deregistered, Offer, Eager, Closed, Knock, Share>;

// A message's text starts with this.
template <typename Kind>
inline constexpr auto code_of = []<typename... All>(std::type_identity<std::variant<All...>>) {
    std::uint8_t code = 0;
    (void)((std::is_same_v<Kind, All> || (++code, false)) || ...);
    return code;
}(std::type_identity<Message>());

// Throws unless it is well formed. The result points into `text`.
inline Message decode(ByteView text) {
    Decoder decoder(text, "message of the NCCL plugin");
    std::uint8_t code = 0;
    decoder(code);
    Message message;
    decoder.take_alternative(code, message);
    decoder.finish();
    return message;
}

}  // namespace farside::nccl
