#include "nccl/protocols.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>
#include <string>

#include "base/log.hpp"

namespace farside::nccl {
namespace {

// For a list such as `LL,Simple` or `^LL`.
bool list_allows_ll128(const std::string& list) {
    const bool excludes = list.starts_with('^');
    std::istringstream names(list.substr(excludes ? 1 : 0));
    for (std::string name; std::getline(names, name, ',');) {
        if (::strcasecmp(name.c_str(), "LL128") == 0) return !excludes;
    }
    return excludes;
}

// As in `LL,Simple;allreduce:^LL`, each list replaces the earlier ones, for the collective that it
// names or else for all.
bool allows_ll128(const std::string& setting) {
    constexpr std::array collectives{"Broadcast", "Reduce", "AllGather", "ReduceScatter",
                                     "AllReduce"};
    std::array<bool, collectives.size()> allowed{};
    allowed.fill(true);
    std::istringstream entries(setting);
    for (std::string entry; std::getline(entries, entry, ';');) {
        const std::size_t colon = entry.find(':');
        const bool is_for_all = colon == std::string::npos;
        for (std::size_t i = 0; i < collectives.size() && !entry.empty(); ++i) {
            if (is_for_all || ::strcasecmp(entry.substr(0, colon).c_str(), collectives.at(i)) == 0)
                allowed.at(i) = list_allows_ll128(is_for_all ? entry : entry.substr(colon + 1));
        }
    }
    return std::ranges::count(allowed, true) != 0;
}

}  // namespace

void avoid_ll128() {
    const char* const given = std::getenv("NCCL_PROTO");
    if (given == nullptr || *given == 0) {
        ::setenv("NCCL_PROTO", "^LL128", 1);
        log("setting NCCL_PROTO=^LL128, since writes may land in any order");
    } else if (allows_ll128(given)) {
        log("warning: NCCL_PROTO={:?} allows LL128, which may corrupt data; use ^LL128",
            std::string_view(given));
    }
}

}  // namespace farside::nccl
