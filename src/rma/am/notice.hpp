// A notification on its way. It travels in fragments, each an active message for its peer's door.
#pragma once

#include "base/bytes.hpp"
#include "base/codec.hpp"

namespace farside::rma {

class Peer;

struct Notice {
    // The region and the box. Other regions have random ids.
    static constexpr std::uint64_t door = 1;
    static constexpr std::uint64_t box = 0;
    static constexpr std::size_t longest = 16 * MiB;

    // How a fragment starts.
    struct Label {
        std::uint64_t sender = 0;
        std::uint64_t serial = 0;  // among its sender's notifications
        std::uint32_t bytes = 0;   // of the whole
        std::uint32_t offset = 0;

        static void fields(auto& self, auto& codec) {
            codec(self.sender, self.serial, self.bytes, self.offset);
        }
    };

    // Throws if it is too long.
    Notice(Peer& its_peer, ByteView its_text);

    // What has yet to be sent.
    ByteView rest() const { return ByteView(text).subspan(label.offset); }

    Peer* peer;
    Blob text;
    Label label;  // of the next fragment
};

}  // namespace farside::rma
