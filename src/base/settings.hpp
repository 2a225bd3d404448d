#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace farside {

enum class WaitStyle : std::uint8_t { automatic, spin, yield };

// Everything that users can set in the environment. One table in settings.cpp defines it.
struct Settings {
    bool print_version = false;
    bool print_info = false;
    bool debug = false;
    std::optional<std::size_t> heap_size;
    WaitStyle wait = WaitStyle::automatic;

    // One line for each FARSIDE_* variable that is not a setting.
    std::vector<std::string> warnings;

    // Reads "NAME=value" entries, up to a null pointer. Throws on an invalid value.
    static Settings read(const char* const* environment);

    // The table, as text for people.
    static std::string describe(const char* const* environment);
};

}  // namespace farside
