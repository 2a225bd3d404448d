#pragma once

#include <string>
#include <vector>

#include "base/codec.hpp"

namespace farside::rma {

// A message for people to read: one line, and one more for each record. It shows no data, and of
// each secret only the last four digits. Of a stripe's `total` bytes, the head is enough.
std::vector<std::string> describe_packet(ByteView bytes, std::size_t total);

}  // namespace farside::rma
