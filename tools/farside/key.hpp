#pragma once

#include <string>

namespace farside::tools {

// `farside key`. Throws unless the file holds one whole key or address.
void print_key(const std::string& file);

}  // namespace farside::tools
