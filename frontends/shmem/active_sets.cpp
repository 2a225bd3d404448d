#include "shmem/active_sets.hpp"

#include <array>
#include <atomic>

namespace farside::shmem {
namespace {

// Changes whenever a set may have gone.
std::atomic<std::uint64_t> epoch = 1;

struct Arguments {
    const long* sync;
    int start;
    int log_stride;
    int size;
    std::uint64_t epoch;
    bool operator==(const Arguments&) const = default;
};

// Checking and finding a set would take as long as a small collective does. Programs take turns
// between a few, so each thread remembers its last ones.
struct RecentSets {
    std::array<std::pair<Arguments, job::Team*>, 4> entries;
    std::size_t oldest = 0;
};
constinit thread_local RecentSets recent{};

[[gnu::noinline]] job::Team& find_and_remember(const Arguments& arguments) {
    const auto [sync, start, log_stride, size, unused] = arguments;
    job::Job& job = library().job;
    const bool stride_valid = log_stride >= 0 && (log_stride < 31 || size == 1);
    const job::PeRange pes{start, stride_valid && size > 1 ? 1 << log_stride : 1, size};
    if (!stride_valid || !pes.fits_in(job.pes())) {
        throw Error(
            "PE_start {}, logPE_stride {} and PE_size {} are out of range; the job has PEs 0 to {}",
            start, log_stride, size, job.pes() - 1);
    }
    if (!pes.rank_of(job.pe())) {
        throw Error(
            "this PE is not in the set of PE_start {}, logPE_stride {} and PE_size {}; only its "
            "members may call",
            start, log_stride, size);
    }
    const job::SymmetricAddress name = job.memory().locate(sync, sizeof *sync, job::Access::write);
    constexpr job::SymmetricAddress any_sync{.segment = SIZE_MAX};
    job::Team& team =
        job.named_teams().get(library().concurrent_collectives ? name : any_sync, pes);
    recent.entries[recent.oldest++ % recent.entries.size()] = {arguments, &team};
    return team;
}

}  // namespace

job::Team& active_set(int start, int log_stride, int size, const long* sync) {
    const Arguments arguments{sync, start, log_stride, size, epoch.load(std::memory_order_relaxed)};
    for (const auto& [known, team] : recent.entries) {
        if (known == arguments) return *team;
    }
    return find_and_remember(arguments);
}

void agree_on_active_sets(Library& library, bool concurrent) {
    if (library.concurrent_collectives) return;
    library.concurrent_collectives = !library.job.world().holds_for_all(!concurrent);
    ++epoch;
}

void forget_active_sets_in(os::Bytes block) {
    job::Job& job = library().job;
    ++epoch;
    job.named_teams().forget(job.memory().locate(block.data(), 1, job::Access::read), block.size());
}

void forget_all_active_sets() { ++epoch; }

}  // namespace farside::shmem
