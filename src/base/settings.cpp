#include "base/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace farside {
namespace {

struct Variable {
    std::string_view name;
    std::string_view old_name;
    std::string_view values;
    std::string_view meaning;
    // Returns false for an invalid value. Null for the variables that only the tools use.
    bool (*apply)(Settings&, std::string_view value);
};

template <bool Settings::* flag>
bool switch_on(Settings& settings, std::string_view /*value*/) {
    settings.*flag = true;
    return true;
}

bool set_heap_size(Settings& settings, std::string_view value) {
    settings.heap_size = parse_bytes(value);
    return value.empty() || settings.heap_size.has_value();
}

bool is_automatic(std::string_view value) { return value.empty() || value == "auto"; }

bool set_wait(Settings& settings, std::string_view value) {
    if (value == "spin") settings.wait = WaitStyle::spin;
    if (value == "yield") settings.wait = WaitStyle::yield;
    return settings.wait != WaitStyle::automatic || is_automatic(value);
}

bool check_transport(Settings& /*settings*/, std::string_view value) {
    return is_automatic(value) || value == "shm";
}

constexpr auto variables = std::to_array<Variable>({
    {"SHMEM_VERSION", "SMA_VERSION", "any value", "Print the library's version at start-up.",
     switch_on<&Settings::print_version>},
    {"SHMEM_INFO", "SMA_INFO", "any value", "Print this table at start-up.",
     switch_on<&Settings::print_info>},
    {"SHMEM_DEBUG", "SMA_DEBUG", "any value", "Print each PE's memory layout at start-up.",
     switch_on<&Settings::debug>},
    {"SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE",
     "a number of bytes with an optional k, m, g or t, such as 1.5g",
     "The limit of each PE's heap. By default, the machine's memory.", set_heap_size},
    {"FARSIDE_TRANSPORT", "", "auto or shm", "How PEs reach each other.", check_transport},
    {"FARSIDE_WAIT", "", "auto, spin or yield",
     "Whether a wait spins before it gives up the core. By default, if each PE has a core.",
     set_wait},
    {"FARSIDE_CC", "", "a command", "The compiler that oshcc runs.", nullptr},
    {"FARSIDE_CXX", "", "a command", "The compiler that oshc++ runs.", nullptr},
    {"FARSIDE_PE", "", "set by oshrun", "This PE's number, for wrapper scripts.", nullptr},
    {"FARSIDE_JOB", "", "set by oshrun", "The PE's connection to oshrun.", nullptr},
});

struct Assignment {
    std::string_view name;
    std::string_view value;
};

std::vector<Assignment> split(const char* const* environment) {
    std::vector<Assignment> assignments;
    for (; environment != nullptr && *environment != nullptr; ++environment) {
        const std::string_view entry = *environment;
        const std::size_t equals = entry.find('=');
        if (equals == 0 || equals == std::string_view::npos) continue;
        assignments.push_back({entry.substr(0, equals), entry.substr(equals + 1)});
    }
    return assignments;
}

const Assignment* find(const std::vector<Assignment>& assignments, const Variable& variable) {
    for (const std::string_view name : {variable.name, variable.old_name}) {
        const auto found = std::ranges::find(assignments, name, &Assignment::name);
        if (found != assignments.end()) return &*found;
    }
    return nullptr;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), std::size_t{0});
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

// Prefixes are left out, so that FARSIDE_DEBUG leads to SHMEM_DEBUG.
std::string_view nearest_name(std::string_view name) {
    const auto stem = [](std::string_view full) { return full.substr(full.find('_')); };
    const auto distance = [&](const Variable& known) {
        return edit_distance(stem(name), stem(known.name));
    };
    return std::ranges::min(variables, {}, distance).name;
}

}  // namespace

Settings Settings::read(const char* const* environment) {
    const std::vector<Assignment> assignments = split(environment);
    Settings settings;
    for (const Variable& variable : variables) {
        const Assignment* given = find(assignments, variable);
        if (given == nullptr || variable.apply == nullptr) continue;
        if (!variable.apply(settings, given->value)) {
            throw Error("{}={:?} is invalid; use {}", given->name, given->value, variable.values);
        }
    }
    for (const Assignment& given : assignments) {
        if (given.name.starts_with("FARSIDE_") &&
            std::ranges::find(variables, given.name, &Variable::name) == variables.end()) {
            settings.warnings.push_back(fmt::format("{:?} is not a setting; did you mean {}?",
                                                    given.name, nearest_name(given.name)));
        }
    }
    return settings;
}

std::string Settings::describe(const char* const* environment) {
    const std::vector<Assignment> assignments = split(environment);
    std::string text;
    for (const Variable& variable : variables) {
        const Assignment* given = find(assignments, variable);
        text += fmt::format("{} ({}): {}\n    {}\n", variable.name, variable.values,
                            given != nullptr ? fmt::format("{:?}", given->value) : "not set",
                            variable.meaning);
    }
    return text;
}

}  // namespace farside
