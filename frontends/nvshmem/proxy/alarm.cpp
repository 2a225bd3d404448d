#include "nvshmem/proxy/alarm.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "job/lifecycle/ending.hpp"
#include "nvshmem/teams.hpp"

namespace farside::nvshmem {

void act_on(const kernel::Alarm& alarm, const Heap& heap) {
    using enum kernel::Alarm::Kind;
    static const std::string& routine = *new std::string(
        std::string(alarm.routine, ::strnlen(alarm.routine, sizeof alarm.routine)) +
        " in a kernel");
    lifecycle::current_routine = routine.c_str();
    const auto number = static_cast<int>(alarm.value);
    const auto* const address = reinterpret_cast<const void*>(alarm.value);
    switch (static_cast<kernel::Alarm::Kind>(alarm.kind)) {
        case exit:
            exit_globally(number);
        case bad_pe:
            heap.refuse_pe(number);
        case bad_address:
            Heap::refuse_range(address, alarm.bytes);
        case misaligned:
            refuse_misaligned(address, alarm.bytes);
        case bad_team:
            refuse_team(number);
        case bad_root:
            throw Error("the team has no rank {}; give the root's rank in the team", number);
        case bad_comparison:
            throw Error("{} is not a comparison; use an NVSHMEM_CMP_ constant", number);
        case bad_signal:
            refuse_signal(number);
        case deserted:
            throw Error("waits for PE {}, which has finalized or exited", number);
        case in_vain:
            throw Error(
                "waits in vain: PE {} has finalized or exited, and the kernels of all that remain "
                "have only waited for FARSIDE_TIMEOUT; raise that if one is still computing",
                number);
        case bad_stride:
            refuse_stride(alarm.value);
        default:
            throw Error("the ring has been overwritten; look for a stray store");
    }
}

void refuse_misaligned(const void* word, std::size_t bytes) {
    throw Error("the word at {} is misaligned; put it at a multiple of {}", fmt::ptr(word), bytes);
}

void refuse_signal(int op) {
    throw Error("{} is not a signal's operation; use NVSHMEM_SIGNAL_SET or _ADD", op);
}

void refuse_stride(std::ptrdiff_t stride) {
    throw Error("a stride of {} is invalid; use 1 or more", stride);
}

void exit_globally(int status) {
    lifecycle::end_job({job::AbortStatus::Kind::requested, static_cast<std::uint8_t>(status)},
                       status == 0 ? "" : fmt::format("nvshmem_global_exit({})", status));
}

}  // namespace farside::nvshmem
