#include "base/bytes.hpp"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.hpp"

namespace farside {

void throw_too_many(std::size_t count, std::size_t size) {
    throw Error("{} elements of {} bytes do not fit in memory; is the count negative?", count,
                size);
}

std::string format_bytes(std::size_t bytes) {
    constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    auto amount = static_cast<double>(bytes);
    std::size_t unit = 0;
    for (; amount >= 1024; ++unit) amount /= 1024;
    return fmt::format("{:.4g} {}", amount, units.at(unit));
}

std::optional<std::size_t> parse_bytes(std::string_view text) {
    const char* const end = text.end();
    double amount = 0;
    const auto [rest, error] = std::from_chars(text.begin(), end, amount);
    if (error != std::errc{} || std::signbit(amount)) return std::nullopt;
    if (rest != end) {
        const auto suffix = static_cast<char>(std::tolower(static_cast<unsigned char>(*rest)));
        const std::size_t power = std::string_view("kmgt").find(suffix);
        if (power == std::string_view::npos) return std::nullopt;
        amount = std::ldexp(amount, 10 * static_cast<int>(power + 1));
    }
    if (!(amount < 0x1p63)) return std::nullopt;  // also refuses "nan"
    return static_cast<std::size_t>(std::ceil(amount));
}

}  // namespace farside
