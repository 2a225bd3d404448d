#include "nvshmem/proxy/stall_watch.hpp"

namespace farside::nvshmem {
namespace {

// A waiting kernel reports every few milliseconds, unless it shares its GPU.
constexpr Clock::duration longest_between_reports = 2s;
constexpr Clock::duration between_surveys = 250ms;

}  // namespace

StallWatch::StallWatch(job::Job& job, Clock::duration timeout)
    : job_(job),
      timeout_(timeout),
      condition_(static_cast<std::uint32_t*>(job.heap().allocate_zeroed(sizeof *condition_))) {}

void StallWatch::inspect(kernel::Ring& ring, std::uint64_t requests) {
    const Clock::time_point now = Clock::now();
    const bool reports = std::atomic_ref(ring.waits_long).exchange(0) != 0;
    const bool has_woken = std::atomic_ref(ring.waits_ended).exchange(0) != 0;
    if (std::exchange(requests_, requests) != requests || has_woken ||
        now - last_report_ > longest_between_reports) {
        waiting_since_ = now;
        show(running);
    }
    if (!reports) return;
    last_report_ = now;
    if (now - waiting_since_ < timeout_) last_hope_ = now;
    if (now - waiting_since_ < timeout_ || now < next_survey_) return;
    show(is_leaving_ ? stalled_while_leaving : stalled);
    next_survey_ = now + between_surveys;
    const std::optional<int> leaver = find_leaver_if_all_stall();
    if (!leaver) last_hope_ = now;
    // A PE whose waiters have all woken finds that out only by their silence.
    if (leaver && now - last_hope_ > longest_between_reports + (2 * between_surveys))
        std::atomic_ref(ring.leaver).store(static_cast<std::uint32_t>(*leaver) + 1);
}

std::optional<int> StallWatch::find_leaver_if_all_stall() const {
    const job::SymmetricMemory& memory = job_.memory();
    const job::SymmetricAddress address =
        memory.locate(condition_, sizeof *condition_, job::Access::read);
    job::Channel channel = job_.new_channel();
    std::optional<int> leaver;
    for (int pe = 0; pe < job_.pes(); ++pe) {
        const auto condition =
            channel.atomic<std::uint32_t>(AtomicOp::load, memory.on(pe, address), 0);
        if (condition == running) return std::nullopt;
        if (condition != stalled && !leaver) leaver = pe;
    }
    return leaver;
}

}  // namespace farside::nvshmem
