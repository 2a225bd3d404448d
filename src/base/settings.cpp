#include "base/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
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
    // Returns false for an invalid value. Null for the variables that are read elsewhere.
    bool (*apply)(Settings&, std::string_view value);
};

template <bool Settings::* flag>
bool switch_on(Settings& settings, std::string_view /*value*/) {
    settings.*flag = true;
    return true;
}

template <bool Settings::* flag>
bool set_switch(Settings& settings, std::string_view value) {
    settings.*flag = value == "1";
    return value == "1" || value == "0" || value.empty();
}

// NVIDIA's spellings. FARSIDE_GDA, which is read later, has the last word.
bool set_ibgda(Settings& settings, std::string_view value) {
    settings.gda = !value.empty() && value.find_first_of("0nNfF") != 0;
    return true;
}

bool set_gda(Settings& settings, std::string_view value) {
    return value.empty() || set_switch<&Settings::gda>(settings, value);
}

bool set_queue_depth(Settings& settings, std::string_view value) {
    std::size_t& depth = settings.gda_entries;
    return value.empty() || (std::from_chars(value.begin(), value.end(), depth) ==
                                 std::from_chars_result{value.end(), {}} &&
                             depth != 0);
}

bool set_check(Settings& settings, std::string_view value) {
    settings.check_races = value == "races";
    return set_switch<&Settings::check>(settings, settings.check_races ? "1" : value);
}

bool set_log(Settings& settings, std::string_view value) {
    settings.log_packets = value == "packets";
    return settings.log_packets || value == "warnings" || value.empty();
}

template <std::optional<std::size_t> Settings::* size>
bool set_size(Settings& settings, std::string_view value) {
    settings.*size = parse_bytes(value);
    return value.empty() || (settings.*size).has_value();
}

bool is_automatic(std::string_view value) { return value.empty() || value == "auto"; }

bool set_wait(Settings& settings, std::string_view value) {
    if (value == "spin") settings.wait = WaitStyle::spin;
    if (value == "yield") settings.wait = WaitStyle::yield;
    return settings.wait != WaitStyle::automatic || is_automatic(value);
}

bool set_transport(Settings& settings, std::string_view value) {
    if (value == "shm") settings.transport = Transport::shm;
    if (value == "tcp") settings.transport = Transport::tcp;
    if (value == "ofi") settings.transport = Transport::ofi;
    settings.network_only = settings.transport > Transport::shm;
    return settings.transport != Transport::automatic || is_automatic(value);
}

// Nothing if an item is empty.
std::optional<std::vector<std::string>> split_at_commas(std::string_view value) {
    std::vector<std::string> items;
    for (std::size_t start = 0; start <= value.size();) {
        const std::size_t end = std::min(value.find(',', start), value.size());
        const std::size_t first = value.find_first_not_of(' ', start);
        if (first >= end) return std::nullopt;
        items.emplace_back(value.substr(first, value.find_last_not_of(' ', end - 1) + 1 - first));
        start = end + 1;
    }
    return items;
}

bool set_rails(Settings& settings, std::string_view value) {
    if (is_automatic(value)) return true;
    settings.rails = split_at_commas(value).value_or(settings.rails);
    return !settings.rails.empty();
}

// 0 if it is invalid.
std::uint16_t parse_port(std::string_view text) {
    std::uint16_t port = 0;
    return std::from_chars(text.begin(), text.end(), port).ptr == text.end() ? port : 0;
}

bool set_ports(Settings& settings, std::string_view value) {
    if (value.empty()) return true;
    const std::size_t dash = value.find('-');
    const PortRange range{
        parse_port(value.substr(0, dash)),
        parse_port(dash == std::string_view::npos ? value : value.substr(dash + 1))};
    settings.ports = range;
    return range.low != 0 && range.low <= range.high;
}

bool set_advertised(Settings& settings, std::string_view value) {
    if (value.empty()) return true;
    for (const std::string& item : split_at_commas(value).value_or(std::vector<std::string>())) {
        // An IPv6 address has colons of its own, so it has a port only if it is in brackets.
        const std::size_t colon = item.rfind(':');
        const bool has_port = colon != std::string::npos && colon != 0 &&
                              (item.find(':') == colon || item[colon - 1] == ']');
        std::string host = item.substr(0, has_port ? colon : item.size());
        if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
        const std::uint16_t port =
            has_port ? parse_port(std::string_view(item).substr(colon + 1)) : 0;
        if (has_port && port == 0) return false;
        settings.advertised.emplace_back(std::move(host), port);
    }
    return !settings.advertised.empty();
}

template <std::string Settings::* text>
bool set_text(Settings& settings, std::string_view value) {
    if (!value.empty()) settings.*text = value;
    return true;
}

bool set_timeout(Settings& settings, std::string_view value) {
    if (value.empty()) return true;
    double seconds = 0;
    const bool whole = std::from_chars(value.begin(), value.end(), seconds).ptr == value.end();
    if (!whole || std::isnan(seconds) || seconds < 0.1 || seconds > 1e6) return false;
    settings.timeout = std::chrono::milliseconds(std::lround(seconds * 1000));
    return true;
}

constexpr std::string_view secret_variable = "FARSIDE_MOONCAKE_SECRET";

constexpr auto variables = std::to_array<Variable>({
    {"SHMEM_VERSION", "SMA_VERSION", "any value", "Print the library's version at start-up.",
     switch_on<&Settings::print_version>},
    {"SHMEM_INFO", "SMA_INFO", "any value", "Print this table at start-up.",
     switch_on<&Settings::print_info>},
    {"SHMEM_DEBUG", "SMA_DEBUG", "any value", "Print each PE's memory layout at start-up.",
     switch_on<&Settings::debug>},
    {"SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE",
     "a number of bytes with an optional k, m, g or t, such as 1.5g",
     "The limit of each PE's heap. By default, the machine's memory.",
     set_size<&Settings::heap_size>},
    {"NVSHMEM_SYMMETRIC_SIZE", "", "a number of bytes with an optional k, m, g or t, such as 1.5g",
     "What each PE's heap on its GPU starts with. It grows as needed.",
     set_size<&Settings::gpu_heap_size>},
    {"NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "", "the start of an interface's name",
     "Where a unique id's maker listens. By default, the first interface with an address.",
     set_text<&Settings::start_up_interface>},
    {"NVSHMEM_IB_ENABLE_IBGDA", "", "0, 1, false or true",
     "The same as FARSIDE_GDA, unless that is set.", set_ibgda},
    {"NVSHMEM_QP_DEPTH", "", "a number above 0",
     "The entries of each queue that kernels drive. By default, and at most, 512.",
     set_queue_depth},
    {"FARSIDE_GDA", "", "0 or 1", "Let NVSHMEM's kernels drive EFA NICs themselves.", set_gda},
    {"FARSIDE_TRANSPORT", "", "auto, shm, tcp or ofi",
     "How processes reach each other. By default, shared memory within a host, and between hosts "
     "RDMA, or else TCP.",
     set_transport},
    {"FARSIDE_RAILS", "", "names or patterns with commas between, such as eth0,eth1",
     "The NICs that may be used. `farside info` lists them.", set_rails},
    {"FARSIDE_PORTS", "", "a port or a range of them, such as 20000-20099",
     "The ports that Farside may listen on. By default, any.", set_ports},
    {"FARSIDE_ADVERTISE", "", "HOST, HOST:PORT or [IPV6]:PORT, with commas between",
     "More addresses at which peers may reach this process over TCP.", set_advertised},
    {"FI_PROVIDER", "", "a provider's name, such as tcp",
     "Uses that provider of libfabric's. By default, only those with RDMA.",
     set_text<&Settings::provider>},
    {"FARSIDE_LIBFABRIC", "", "a file", "The libfabric to load. By default, libfabric.so.1.",
     set_text<&Settings::libfabric>},
    {"FARSIDE_TIMEOUT", "", "seconds, from 0.1 to 1000000",
     "How long a peer may stay silent before it is lost. By default, 10.", set_timeout},
    {"FARSIDE_UNREAD_LIMIT", "", "a number of bytes with an optional k, m, g or t, such as 1.5g",
     "The memory for an engine's unread notifications. By default, 64m.",
     set_size<&Settings::unread_notifications>},
    {"FARSIDE_CHECK", "", "0, 1 or races",
     "Look for mistakes in the program, and with races for data races too, at some cost in speed.",
     set_check},
    {"FARSIDE_RACE_MEMORY", "", "a number of bytes with an optional k, m, g or t, such as 1.5g",
     "The memory in which each PE remembers accesses, to find races. By default, 512m.",
     set_size<&Settings::race_memory>},
    {"FARSIDE_STATS", "", "0 or 1", "Print calls, bytes and time at the end.",
     set_switch<&Settings::stats>},
    {"FARSIDE_TRACE", "", "a file", "Write a timeline there, for Perfetto.",
     set_text<&Settings::trace>},
    {"FARSIDE_LOG", "", "warnings or packets", "What goes to standard error. By default, warnings.",
     set_log},
    {"FARSIDE_WAIT", "", "auto, spin or yield",
     "Whether a wait spins before it gives up the core. By default, if each PE has a core.",
     set_wait},
    {"FARSIDE_CC", "", "a command", "The compiler that oshcc runs.", nullptr},
    {"FARSIDE_CXX", "", "a command", "The compiler that oshc++ runs.", nullptr},
    {"FARSIDE_NVCC", "", "a command", "The compiler that oshnvcc runs.", nullptr},
    {"FARSIDE_LAUNCHER", "", "a command",
     "The mpirun, mpiexec or srun to which oshrun hands a job that it cannot run.", nullptr},
    {secret_variable, "", "any text",
     "What peers must know to get the buffers of farside.mooncake. By default, nothing.", nullptr},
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
        // Settings are printed, and end up in bug reports.
        const std::string_view name = entry.substr(0, equals);
        assignments.push_back(
            {name, name == secret_variable ? "(hidden)" : entry.substr(equals + 1)});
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

std::vector<std::string> Settings::ignored_of_nvshmem(const char* const* environment) {
    // Those are for builds, or for NVIDIA's own test programs.
    constexpr std::array not_settings{"_HOME", "_DIR",     "_ROOT",           "_PREFIX",
                                      "_PATH", "_SUPPORT", "_READABLE_OUTPUT"};
    std::vector<std::string> names;
    for (const auto& [name, value] : split(environment)) {
        if (name.starts_with("NVSHMEM_") &&
            std::ranges::count(variables, name, &Variable::name) == 0 &&
            std::ranges::none_of(
                not_settings, [&, whole = name](const char* end) { return whole.ends_with(end); }))
            names.emplace_back(name);
    }
    return names;
}

std::vector<std::pair<std::string, std::string>> Settings::given(const char* const* environment) {
    const std::vector<Assignment> assignments = split(environment);
    std::vector<std::pair<std::string, std::string>> set;
    for (const Variable& variable : variables) {
        if (const Assignment* found = find(assignments, variable)) {
            set.emplace_back(found->name, found->value);
        }
    }
    return set;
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
