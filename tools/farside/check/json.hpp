#pragma once

#include <nlohmann/json.hpp>

#include "base/codec.hpp"

namespace farside::check {

using Json = nlohmann::ordered_json;

inline Json as_json(const Blob& bytes) {
    const auto* const start = reinterpret_cast<const std::uint8_t*>(bytes.data());
    return Json::binary({start, start + bytes.size()});
}

inline ByteView bytes_in(const Json& value) { return std::as_bytes(std::span(value.get_binary())); }

}  // namespace farside::check
