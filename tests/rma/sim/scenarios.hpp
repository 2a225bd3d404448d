// Each scenario runs from one seed, and throws a Violation if the engine does wrong.
#pragma once

#include <array>
#include <string_view>

#include "world.hpp"

namespace farside::sim {

struct Summary {
    std::size_t succeeded = 0;  // operations
    std::size_t failed = 0;
    std::size_t in_doubt = 0;  // of those
};

// A few hosts, with random operations and every kind of fault.
Summary chaos(World& world);
// 1,000 hosts, of which 50 fail.
Summary crowd(World& world);
// Hosts that all send to each other, over links that take many timeouts for it.
Summary slow_links(World& world);
// Small gets on one stream, while another floods their peer with bulk.
Summary flood(World& world);
// Transfers beside a NIC that fails them all but answers greetings, over links so slow that its
// lanes are up again by each retry.
Summary faulty_nic(World& world);
// The only lane that an idle connection has used is cut, while others would work.
Summary idle_cut(World& world);

struct Scenario {
    std::string_view name;
    Summary (*run)(World&);
};
inline constexpr std::array<Scenario, 6> scenarios{{{"chaos", chaos},
                                                    {"crowd", crowd},
                                                    {"slow-links", slow_links},
                                                    {"flood", flood},
                                                    {"faulty-nic", faulty_nic},
                                                    {"idle-cut", idle_cut}}};

}  // namespace farside::sim
