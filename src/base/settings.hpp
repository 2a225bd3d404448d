#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace farside {

enum class WaitStyle : std::uint8_t { automatic, spin, yield };
enum class Transport : std::uint8_t { automatic, shm, tcp, ofi };

struct PortRange {
    std::uint16_t low = 0;
    std::uint16_t high = 0;
};

// Everything that users can set in the environment. One table in settings.cpp defines it.
struct Settings {  // NOLINT(*.Padding): there is one for each engine
    bool print_version = false;
    bool print_info = false;
    bool debug = false;
    std::optional<std::size_t> heap_size;
    std::optional<std::size_t> gpu_heap_size;
    bool gda = false;  // kernels drive NICs
    std::size_t gda_entries = 512;
    std::string start_up_interface;  // how its name starts
    WaitStyle wait = WaitStyle::automatic;
    Transport transport = Transport::automatic;
    std::vector<std::string> rails;  // patterns; with none, Farside chooses
    std::optional<PortRange> ports;
    // Hosts, each with its port or 0.
    std::vector<std::pair<std::string, std::uint16_t>> advertised;
    std::string provider;
    std::string libfabric = "libfabric.so.1";
    std::chrono::milliseconds timeout = std::chrono::seconds(10);
    std::optional<std::size_t> unread_notifications;  // in bytes
    bool check = false;
    bool check_races = false;
    std::optional<std::size_t> race_memory;
    bool stats = false;
    std::string trace;  // a file
    bool log_packets = false;

    // Shared memory is not used. A transport of tcp or ofi sets it, and so may a front end.
    bool network_only = false;
    // No variable sets this. Unless it is empty or `rails` is not, the TCP rail has only this
    // address.
    std::vector<std::byte> only_ip;
    // No variable sets this: a job does, since it ends when it loses a peer. See RailInfo::lingers.
    bool accepts_lingering_transfers = false;

    // One line for each FARSIDE_* variable that is not a setting.
    std::vector<std::string> warnings;

    // Reads "NAME=value" entries, up to a null pointer. Throws on an invalid value.
    static Settings read(const char* const* environment);

    // The settings of NVIDIA's NVSHMEM that are given, and mean nothing here.
    static std::vector<std::string> ignored_of_nvshmem(const char* const* environment);

    // The variables that are set, with their values.
    static std::vector<std::pair<std::string, std::string>> given(const char* const* environment);

    // The table, as text for people.
    static std::string describe(const char* const* environment);
};

}  // namespace farside
