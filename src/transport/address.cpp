#include "transport/address.hpp"

#include <algorithm>

namespace farside {
namespace {

// Names end up in messages and on terminals.
bool is_printable(const std::string& text) {
    return std::ranges::none_of(text, [](unsigned char code) { return code < ' ' || code == 127; });
}

}  // namespace

Blob Address::pack() const { return envelope.pack(*this); }

Address Address::unpack(ByteView bytes) { return envelope.unpack<Address>(bytes); }

bool Address::valid() const {
    return rails.size() <= most_rails && std::ranges::all_of(rails, [](const RailAddress& rail) {
               return is_printable(rail.family) && is_printable(rail.name) &&
                      !rail.endpoint.empty() && rail.ip.valid() &&
                      rail.max_message >= smallest_message_limit;
           });
}

}  // namespace farside
