// How a connection begins. The caller sends a Call, and is given an Answer only if that has the
// endpoint's secret. If the Answer is from the endpoint that it meant, and no other of its calls
// has won meanwhile, it confirms with one byte. Frames follow.
#pragma once

#include <cstdint>

namespace farside::tcp {

inline constexpr std::uint32_t handshake_mark = 0x0154'5346;  // "FST", and the version

struct Call {
    std::uint32_t mark = handshake_mark;
    std::uint16_t channel = 0;  // 0 for short messages, and the others for bulk
    // One more than that of the connection that it replaces. Of two for channel 0, the later
    // generation stays, and between equals the one that the lower id has made.
    std::uint16_t generation = 0;
    std::uint64_t secret = 0;  // of the endpoint that is called
    std::uint64_t caller = 0;  // its id
};

struct Answer {
    std::uint64_t id = 0;
};

inline constexpr std::uint8_t confirmation = 1;

}  // namespace farside::tcp
