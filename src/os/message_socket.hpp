#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "os/fd.hpp"

// Messages with descriptors attached, between two processes on this machine.
namespace farside::os {

inline constexpr std::size_t max_descriptors_per_message = 64;

std::pair<Fd, Fd> make_message_socket_pair();

// Returns false if the other end is closed.
bool send_message(int socket, std::span<const std::byte> message, std::span<const int> descriptors);

// Fills `message` and returns the descriptors that came with it. Returns nothing if the other end
// is closed, or sent a message of another size.
std::optional<std::vector<Fd>> receive_message(int socket, std::span<std::byte> message);

}  // namespace farside::os
