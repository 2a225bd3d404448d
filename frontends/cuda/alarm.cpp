#include "cuda/alarm.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "common/ending.hpp"
#include "cuda/teams.hpp"

namespace farside::nvshmem {

void act_on(const kernel::Alarm& alarm, const Heap& heap) {
    using enum kernel::Alarm::Kind;
    static const std::string& routine = *new std::string(
        std::string(alarm.routine, ::strnlen(alarm.routine, sizeof alarm.routine)) +
        " in a kernel");
    front::current_routine = routine.c_str();
    const auto number = static_cast<int>(alarm.value);
    const auto* const address = reinterpret_cast<const void*>(alarm.value);
    switch (static_cast<kernel::Alarm::Kind>(alarm.kind)) {
        case exit:
            exit_globally(number);
        case bad_pe:
            heap.refuse_pe(number);
        case bad_address:
            heap.refuse_range(address, alarm.bytes);
        case misaligned:
            throw Error("the word at {} is misaligned; put it at a multiple of {}",
                        fmt::ptr(address), alarm.bytes);
        case bad_team:
            refuse_team(number);
        case bad_root:
            throw Error("the team has no rank {}; give the root's rank in the team", number);
        case bad_comparison:
            throw Error("{} is not a comparison; use an NVSHMEM_CMP_ constant", number);
        case bad_signal:
            throw Error("{} is not a signal's operation; use NVSHMEM_SIGNAL_SET or _ADD", number);
        case deserted:
            throw Error("waits for PE {}, which has finalized or exited", number);
        default:
            throw Error("the ring has been overwritten; look for a stray store");
    }
}

void exit_globally(int status) {
    front::end_job({job::Verdict::Kind::requested, static_cast<std::uint8_t>(status)},
                   status == 0 ? "" : fmt::format("nvshmem_global_exit({})", status));
}

}  // namespace farside::nvshmem
