#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "transport/rail.hpp"

namespace farside {

using RailList = std::span<const std::unique_ptr<Domain>>;

// A rail that discovery considered, for `farside info`.
struct Candidate {
    std::string provider;
    std::string name;
    std::string detail;
    std::string objection;  // empty if it was chosen
};

// What the patterns of FARSIDE_RAILS are matched against.
struct RailName {
    std::string name;
    std::string fabric;

    bool matches(const std::string& pattern) const;
    bool is_allowed_by(const Settings& settings) const;
};
// Throws for a pattern that matches none, since a misspelt name would cost a rail without a word.
void check_rail_names(const Settings& settings, std::span<const RailName> all);

// Why a GPU's kernels can drive none of them. Empty if they can.
std::string_view objection_to_gda(RailList rails);

// The rails that a process uses, and how they were chosen.
struct Rails {
    std::vector<std::unique_ptr<Domain>> open;
    std::vector<Candidate> candidates;
    std::vector<std::string> providers;  // all that libfabric has
    std::string libfabric;               // its version, or why it is not used
    std::string shortfall;               // a warning, if RDMA NICs are left out that were wanted
    Status failure;                      // set if the settings ask for what there is not

    static Rails discover(const Settings& settings);
};

}  // namespace farside
