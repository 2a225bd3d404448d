#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/codec.hpp"
#include "os/fd.hpp"

// Messages with descriptors attached, between two processes on this machine.
namespace farside::os {

inline constexpr std::size_t max_descriptors_per_message = 64;

std::pair<Fd, Fd> make_message_socket_pair();

// A socket with a random name, which any process in this network namespace can connect to.
struct Listener {
    Fd socket;
    Blob name;

    static Listener open();
    // Empty if nobody is waiting.
    Fd accept() const;
};
// Empty if the listener's queue is full. Throws if there is no such listener.
Fd connect_to(ByteView name);
ucred credentials_of_peer(int socket);

enum class Sent : std::uint8_t { yes, not_yet, never };
Sent try_send_message(int socket, ByteView message, std::span<const int> descriptors);
// Returns false if the other end is closed.
bool send_message(int socket, ByteView message, std::span<const int> descriptors);

struct Received {
    std::size_t bytes = 0;  // 0 if the other end is closed; more than the buffer's if it was cut
    std::vector<Fd> descriptors;
};
// Nothing if no message is waiting.
std::optional<Received> try_receive_message(int socket, std::span<std::byte> buffer);

// Fills `message` and returns the descriptors that came with it. Returns nothing if the other end
// is closed, or sent a message of another size.
std::optional<std::vector<Fd>> receive_message(int socket, std::span<std::byte> message);

}  // namespace farside::os
