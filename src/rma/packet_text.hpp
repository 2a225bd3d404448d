#pragma once

#include <string>
#include <vector>

#include "base/codec.hpp"

namespace farside::rma {

// A message for people to read: one line, and one more for each record. It shows no data, and of
// each secret only the last four digits.
std::vector<std::string> describe_packet(ByteView bytes);

}  // namespace farside::rma
