#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// Hosts, as users of Open MPI and Hydra list them.
namespace farside::launcher {

// The command line is wrong.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

inline constexpr int most_pes = 1 << 20;

// Throws unless the text is a number from `least` to most_pes. `what` is its name in the error.
int parse_count(std::string_view text, std::string_view what = "PEs", int least = 1);

struct Host {
    std::string name;  // in lower case
    int slots = 0;     // 0 for as many as it has cores

    bool is_this_machine() const;
    bool operator==(const Host&) const = default;
};
// A host that is named several times has the sum of its slots.
using HostList = std::vector<Host>;

void append(HostList& hosts, const HostList& more);

// "a,b:2". A host without a number has one slot.
HostList parse_host_list(std::string_view text);
// A line is "a", "a:2" or "a slots=2". A host that has one bare line gets `bare_slots`.
HostList read_host_file(const std::string& path, int bare_slots);

}  // namespace farside::launcher
