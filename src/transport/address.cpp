#include "transport/address.hpp"

#include <algorithm>

namespace farside {
namespace {

// Names end up in messages and on terminals.
bool is_printable(const std::string& text) {
    return std::ranges::none_of(text, [](unsigned char code) { return code < ' ' || code == 127; });
}

}  // namespace

Blob Address::pack() const {
    Blob body;
    Encoder{body}(*this);
    if (format_version() != 1) Encoder{body}(protocol);
    return Envelope{envelope.letters, format_version(), envelope.what}.seal(body);
}

Address Address::unpack(ByteView bytes) {
    Address address;
    Decoder decode(envelope.open(bytes), envelope.what);
    decode(address);
    address.protocol = 1;
    if (Envelope::version_of(bytes) != 1) decode(address.protocol);
    decode.finish();
    decode.require(address.valid() && address.format_version() == Envelope::version_of(bytes));
    return address;
}

// FNV-1a.
std::uint64_t Address::public_id() const {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const std::byte byte : pack())
        hash = (hash ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001b3;
    return hash;
}

bool Address::valid() const {
    return rails.size() <= most_rails && std::ranges::all_of(rails, [](const RailAddress& rail) {
               return is_printable(rail.family) && is_printable(rail.name) &&
                      !rail.endpoint.empty() && rail.ip.valid() &&
                      rail.max_message >= smallest_message_limit;
           });
}

}  // namespace farside
