#include "job/bootstrap/control_block.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "job/bootstrap/launch_protocol.hpp"

namespace farside::job {

static_assert(std::atomic<AbortStatus>::is_always_lock_free, "processes share no lock table");

std::size_t HostControlBlock::size_for(int pes) {
    return align_up(
        sizeof(Header) + (static_cast<std::size_t>(pes) * (sizeof(PeRecord) + sizeof(int))),
        os::page_size());
}

os::MemoryFile HostControlBlock::create(int pes, bool crowded) {
    os::MemoryFile file(label, size_for(pes));
    const HostControlBlock control_block(file.fd(), pes);
    control_block.header().version = launch::version;
    control_block.header().pes = pes;
    control_block.header().crowded = crowded;
    return file;
}

HostControlBlock HostControlBlock::of_unknown_size(int fd) {
    const HostControlBlock start(fd, 1);
    if (start.header().version != launch::version || start.header().pes < 1)
        throw Error("that job uses another build of Farside; use the `farside` built with it");
    return {fd, start.header().pes};
}

HostControlBlock::HostControlBlock(int fd, int pes)
    : pes_(pes), mapping_(os::Mapping::of_file(fd, 0, size_for(pes))) {}

PeRecord& HostControlBlock::record(int pe) const {
    return reinterpret_cast<PeRecord*>(mapping_.data() + sizeof(Header))[pe];
}

int& HostControlBlock::host_of(int pe) const { return reinterpret_cast<int*>(&record(pes_))[pe]; }

std::vector<int> HostControlBlock::leaders() const {
    std::vector<int> found;
    for (int pe = 0; pe < pes_; ++pe) {
        if (host_of(pe) == pe) found.push_back(pe);
    }
    return found;
}

bool HostControlBlock::claim_warning(std::size_t rail) const {
    const std::uint64_t bit = std::uint64_t{1} << (rail % 64);
    return (header().warned_of.fetch_or(bit) & bit) == 0;
}

bool HostControlBlock::try_abort(AbortStatus abort_status) const {
    AbortStatus none{};
    return header().abort_status.compare_exchange_strong(none, abort_status);
}

std::optional<AbortStatus> HostControlBlock::abort_status() const {
    const AbortStatus abort_status = header().abort_status.load();
    return abort_status.kind == AbortStatus::Kind::none ? std::nullopt
                                                        : std::optional(abort_status);
}

}  // namespace farside::job
