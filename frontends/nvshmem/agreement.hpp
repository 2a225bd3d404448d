#pragma once

#include <fmt/format.h>

#include <array>
#include <string>

#include "job/collectives/team.hpp"

namespace farside::nvshmem {

// Collective. All get the failure of the lowest PE that has one, or else nothing.
inline std::string first_failure(job::Team& world, const std::string& mine) {
    using Text = std::array<char, job::Team::max_payload>;
    if (world.holds_for_all(mine.empty())) return "";
    Text text{};
    mine.copy(text.data(), text.size() - 1);
    world.exchange(text);
    int pe = 0;
    while (world.value_of<Text>(pe)[0] == 0) ++pe;
    return fmt::format("on PE {}, {}", pe, world.value_of<Text>(pe).data());
}

// The same, for a step that may throw.
template <typename Step>
std::string attempt_together(job::Team& world, Step step) {
    std::string failure;
    try {
        step();
    } catch (const Error& error) {
        failure = error.what();
    }
    return first_failure(world, failure);
}

}  // namespace farside::nvshmem
