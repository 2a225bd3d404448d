#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <farside/types.hpp>
#include <optional>
#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

// Bytes that cross between processes. A structure lists its fields once, for both directions:
//
//     static void fields(auto& self, auto& codec) { codec(self.first, self.second); }
//
// Numbers are little-endian. Strings, spans and vectors follow a 16-bit count.
namespace farside {

static_assert(std::endian::native == std::endian::little, "numbers are copied as they are");

using ByteView = std::span<const std::byte>;

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

void append(Blob& out, const void* from, std::size_t bytes);
[[noreturn]] void refuse_to_encode(std::size_t count);

// Adds to a Blob, or to anything with an append() of its own.
template <typename Out>
class Encoder {
  public:
    explicit Encoder(Out& out) : out_(out) {}

    template <typename... Fields>
    void operator()(const Fields&... fields) {
        if constexpr ((Number<Fields> && ...)) {
            // In one piece, since every message pays for this.
            std::array<std::byte, (sizeof(Fields) + ...)> bytes;  // NOLINT(*-member-init)
            std::byte* end = bytes.data();
            ((std::memcpy(end, &fields, sizeof fields), end += sizeof fields), ...);
            put_bytes(bytes.data(), bytes.size());
        } else {
            (put(fields), ...);
        }
    }

  private:
    template <typename T>
    void put(const T& field) {
        if constexpr (Number<T>) {
            put_bytes(&field, sizeof field);
        } else if constexpr (!std::ranges::range<T>) {
            T::fields(field, *this);
        } else if constexpr (Number<std::ranges::range_value_t<T>>) {
            put_count(field.size());
            put_bytes(field.data(), field.size() * sizeof field[0]);
        } else {
            put_count(field.size());
            for (const auto& element : field) put(element);
        }
    }
    void put_count(std::size_t count) {
        if (count > UINT16_MAX) refuse_to_encode(count);
        put(static_cast<std::uint16_t>(count));
    }
    [[gnu::always_inline]] void put_bytes(const void* from, std::size_t bytes) {
        if constexpr (std::is_same_v<Out, Blob>) {
            append(out_, from, bytes);
        } else {
            out_.append(from, bytes);
        }
    }

    Out& out_;
};

// Throws Fault::malformed rather than read beyond its bytes. A decoded span points into them.
class Decoder {
  public:
    // `what` names the bytes in errors.
    Decoder(ByteView bytes, std::string_view what) : rest_(bytes), what_(what) {}

    template <typename... Fields>
    void operator()(Fields&... fields) {
        (take(fields), ...);
    }

    ByteView take_bytes(std::size_t bytes) {
        require(bytes <= rest_.size());
        return std::exchange(rest_, rest_.subspan(bytes)).first(bytes);
    }
    ByteView take_rest() { return std::exchange(rest_, {}); }
    // The one with that index.
    template <typename... Kinds>
    void take_alternative(std::size_t index, std::variant<Kinds...>& variant) {
        std::size_t each = 0;
        require(((each++ == index && (take(variant.template emplace<Kinds>()), true)) || ...));
    }
    void require(bool valid) const {
        if (!valid) refuse();
    }
    void finish() const { require(rest_.empty()); }

  private:
    template <typename T>
    void take(T& field) {
        if constexpr (std::is_same_v<T, bool>) {
            const std::byte value = take_bytes(1)[0];
            require(value <= std::byte{1});
            field = value == std::byte{1};
        } else if constexpr (Number<T>) {
            std::memcpy(&field, take_bytes(sizeof field).data(), sizeof field);
        } else if constexpr (std::is_same_v<T, ByteView>) {
            field = take_bytes(take_count());
        } else if constexpr (std::ranges::range<T>) {
            field.resize(take_count());
            for (auto& element : field) take(element);
        } else {
            T::fields(field, *this);
        }
    }
    std::size_t take_count() {
        std::uint16_t count = 0;
        take(count);
        require(count <= rest_.size());  // before anything is allocated for it
        return count;
    }
    [[noreturn]] void refuse() const;

    ByteView rest_;
    std::string_view what_;
};

// Nothing unless the text is pairs of hexadecimal digits.
std::optional<Blob> from_hex(std::string_view text);

// The wrapping of bytes that users store and exchange: three letters, a version, the whole length
// in 32 bits, the body, and a CRC-32 of all that.
struct Envelope {
    std::string_view letters;
    std::uint8_t version;
    std::string_view what;
    std::uint8_t oldest_version = version;  // that is still read

    // Whether the bytes start with our letters.
    bool starts(ByteView bytes) const;
    Blob seal(ByteView body) const;
    // Returns the body. Throws unless the bytes are whole, of this kind and of a version that is
    // read.
    ByteView open(ByteView bytes) const;
    static std::uint8_t version_of(ByteView sealed) {
        return std::to_integer<std::uint8_t>(sealed[3]);
    }
    static ByteView checksum_in(ByteView sealed) { return sealed.last(sizeof(std::uint32_t)); }

    template <typename T>
    Blob pack(const T& value) const {
        Blob body;
        Encoder{body}(value);
        return seal(body);
    }
    // T has `valid()`, for what its fields' types do not say.
    template <typename T>
    T unpack(ByteView bytes) const {
        T value;
        Decoder decode(open(bytes), what);
        decode(value);
        decode.finish();
        decode.require(value.valid());
        return value;
    }
};

}  // namespace farside
