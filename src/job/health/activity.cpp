#include "job/health/activity.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <thread>

#include "os/fd.hpp"

namespace farside::job {
namespace {

using State = Activity::State;

std::string read_routine(const WaitStatus& wait_status) {
    std::string routine;
    for (const std::atomic<char>& bytes : wait_status.routine) {
        if (bytes == '\0') break;
        routine += bytes;
    }
    return routine;
}

Activity look_at(const PeRecord& record, int pe, std::uint64_t earlier_polls) {
    const Clock::time_point since = record.wait_status.waiting_since;
    Activity seen{pe, State::outside, "", 0, record.stall};
    const std::optional<std::string> status =
        os::read_file(fmt::format("/proc/{}/status", record.process.load()));
    const auto is = [&](const char* line) {
        return status && status->find(line) != std::string::npos;
    };
    if (record.exited || (record.process != 0 && !status)) {
        seen.state = State::gone;
    } else if (is("\nState:\tT") || is("\nState:\tt")) {
        seen.state = State::stopped;
    } else if (since != Clock::time_point()) {
        seen.state = State::waiting;
        seen.routine = read_routine(record.wait_status);
        seen.seconds = static_cast<std::uint64_t>((Clock::now() - since) / 1s);
    } else if (record.wait_status.polls != earlier_polls) {
        seen.state = State::polling;
        seen.routine = read_routine(record.wait_status);
    } else if (record.process == 0) {
        seen.state = State::starting;
    }
    return seen;
}

// "PE 7", or "PEs 0-6, 9".
std::string list_pes(std::span<const int> pes) {
    std::vector<std::string> runs;
    for (std::size_t first = 0, last = 0; first < pes.size(); first = ++last) {
        while (last + 1 < pes.size() && pes[last + 1] == pes[last] + 1) ++last;
        runs.push_back(first == last ? fmt::format("{}", pes[first])
                                     : fmt::format("{}-{}", pes[first], pes[last]));
    }
    return fmt::format("PE{} {}", pes.size() == 1 ? "" : "s", fmt::join(runs, ", "));
}

std::string doing(const Activity& activity) {
    switch (activity.state) {
        case State::starting:
            return "not yet initialised";
        case State::outside:
            return "outside the library";
        case State::polling:
            return "polling with " + activity.routine;
        case State::waiting:
            return activity.routine;
        case State::stopped:
            return "stopped, by a signal or a debugger";
        case State::gone:
            return "exited";
        default:
            return "no answer from that host";
    }
}

}  // namespace

void write_routine(WaitStatus& wait_status, std::string_view routine) {
    routine = routine.substr(0, wait_status.routine.size() - 1);
    for (std::size_t i = 0; i <= routine.size(); ++i)
        wait_status.routine.at(i).store(i < routine.size() ? routine[i] : '\0',
                                        std::memory_order_relaxed);
}

std::vector<Activity> look_at_host(const HostControlBlock& control_block, int pe) {
    std::vector<Activity> all(static_cast<std::size_t>(control_block.pes()));
    std::map<int, std::uint64_t> polls;
    for (int other = 0; Activity & activity : all) {
        if (control_block.host_of(other) == control_block.host_of(pe))
            polls[other] = control_block.record(other).wait_status.polls;
        activity.pe = other++;
    }
    std::this_thread::sleep_for(100ms);
    for (const auto& [other, earlier] : polls)
        all[static_cast<std::size_t>(other)] = look_at(control_block.record(other), other, earlier);
    return all;
}

std::vector<std::string> summarise(std::span<const Activity> all) {
    struct Group {
        std::string doing;
        std::vector<int> pes;
        std::vector<std::uint64_t> seconds;
    };
    std::vector<Group> groups;
    for (const Activity& activity : all) {
        auto group = std::ranges::find(groups, doing(activity), &Group::doing);
        if (group == groups.end()) group = groups.insert(group, {doing(activity), {}, {}});
        group->pes.push_back(activity.pe);
        if (activity.state == State::waiting) group->seconds.push_back(activity.seconds);
    }
    std::vector<std::string> lines;
    for (const Group& group : groups) {
        std::string& line = lines.emplace_back(list_pes(group.pes) + ": " + group.doing);
        if (group.seconds.empty()) continue;
        const auto [least, most] = std::ranges::minmax(group.seconds);
        line +=
            most - least > 1 ? fmt::format(", {}-{} s", least, most) : fmt::format(", {} s", most);
    }
    return lines;
}

}  // namespace farside::job
