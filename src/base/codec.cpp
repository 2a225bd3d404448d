#include "base/codec.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"

namespace farside {
namespace {

constexpr std::size_t header_bytes = 8;
constexpr std::size_t checksum_bytes = 4;

// As in zlib. Keys are short, so a table would not pay.
std::uint32_t crc32(ByteView bytes) {
    std::uint32_t crc = ~0U;
    for (const std::byte byte : bytes) {
        crc ^= std::to_integer<std::uint32_t>(byte);
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xedb8'8320 : 0);
    }
    return ~crc;
}

}  // namespace

void append(Blob& out, const void* from, std::size_t bytes) {
    const auto* const first = static_cast<const std::byte*>(from);
    out.insert(out.end(), first, first + bytes);
}

void refuse_to_encode(std::size_t count) { throw Error("{} items are too many to encode", count); }

void Decoder::refuse() const {
    throw Error(Fault::malformed, "the {} is corrupt; get it from its owner again", what_);
}

std::optional<Blob> from_hex(std::string_view text) {
    Blob bytes;
    for (; text.size() >= 2; text.remove_prefix(2)) {
        const std::string_view pair = text.substr(0, 2);
        std::uint8_t byte = 0;
        if (std::from_chars(pair.begin(), pair.end(), byte, 16).ptr != pair.end()) break;
        bytes.push_back(std::byte{byte});
    }
    return text.empty() ? std::optional(std::move(bytes)) : std::nullopt;
}

bool Envelope::starts(ByteView bytes) const {
    return bytes.size() >= letters.size() &&
           std::ranges::equal(bytes.first(letters.size()), std::as_bytes(std::span(letters)));
}

Blob Envelope::seal(ByteView body) const {
    Blob bytes;
    Encoder encode(bytes);
    encode(letters[0], letters[1], letters[2], version,
           static_cast<std::uint32_t>(header_bytes + body.size() + checksum_bytes));
    bytes.insert(bytes.end(), body.begin(), body.end());
    encode(crc32(bytes));
    return bytes;
}

ByteView Envelope::open(ByteView bytes) const {
    if (bytes.size() < header_bytes + checksum_bytes) {
        throw Error(Fault::malformed, "the {} is cut short at {} bytes; pass all of it", what,
                    bytes.size());
    }
    if (!starts(bytes)) {
        throw Error(Fault::malformed, "these bytes are no {}, which would start with {}", what,
                    letters);
    }
    std::uint8_t found_version = 0;
    std::uint32_t length = 0;
    std::uint32_t checksum = 0;
    Decoder decode(bytes.subspan(letters.size()), what);
    decode(found_version, length);
    Decoder{bytes.last(checksum_bytes), what}(checksum);
    if (found_version > version) {
        throw Error(Fault::newer_version,
                    "the {} has version {}, and this Farside reads up to {}; upgrade it", what,
                    found_version, version);
    }
    if (length != bytes.size()) {
        throw Error(Fault::malformed, "the {} has {} bytes and should have {}; pass exactly those",
                    what, bytes.size(), length);
    }
    const ByteView checked = bytes.first(length - checksum_bytes);
    decode.require(found_version != 0 && checksum == crc32(checked));
    if (found_version < oldest_version) {
        throw Error(Fault::unsupported,
                    "the {} has version {}, and this Farside needs version {}; run the same "
                    "release everywhere",
                    what, found_version, oldest_version);
    }
    return checked.subspan(header_bytes);
}

}  // namespace farside
