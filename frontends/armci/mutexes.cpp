#include "armci/mutexes.hpp"

#include <algorithm>

#include "armci/arguments.hpp"
#include "base/error.hpp"

namespace farside::armci {
namespace {

std::vector<std::size_t> gather(job::Team& team, std::size_t mine) {
    team.exchange(mine);
    std::vector<std::size_t> all(static_cast<std::size_t>(team.size()));
    for (int rank = 0; std::size_t& value : all) value = team.value_of<std::size_t>(rank++);
    return all;
}

}  // namespace

void Mutexes::create(std::size_t count) {
    if (!counts_.empty())
        throw Error("there are mutexes already; call ARMCI_Destroy_mutexes first");
    counts_ = gather(job_.world(), count);
    const std::size_t bytes = std::max<std::size_t>(std::ranges::max(counts_), 1) * counts_.size() *
                              sizeof(std::uint64_t);
    const auto* const words = static_cast<std::byte*>(job_.heap().allocate_zeroed(bytes));
    if (words == nullptr)
        throw Error(Fault::no_resources, "{}", job_.heap().explain_failure(bytes, 1));
    blocks_ = gather(job_.world(), static_cast<std::size_t>(words - job_.memory().heap().data()));
}

void Mutexes::destroy() {
    expect_created();
    job_.world().sync();
    job_.heap().free(&job_.memory().heap()[blocks_[static_cast<std::size_t>(job_.pe())]]);
    counts_.clear();
    holders_.clear();
}

void Mutexes::expect_created() const {
    if (counts_.empty()) throw Error("there are no mutexes; call ARMCI_Create_mutexes first");
}

// Which makes that rank the lock's home.
std::size_t Mutexes::word_of(int mutex, int rank) const {
    expect_created();
    const std::size_t home = as_index(rank, counts_.size(), "rank");
    if (static_cast<std::size_t>(mutex) >= counts_[home]) {
        throw Error("mutex {} is out of range, since rank {} created {}; they count from 0", mutex,
                    rank, counts_[home]);
    }
    return ((static_cast<std::size_t>(mutex) * counts_.size()) + home) * sizeof(std::uint64_t);
}

void Mutexes::lock(int mutex, int rank) {
    const std::size_t word = word_of(mutex, rank);
    std::unique_lock guard(holders_mutex_);
    if (const auto held = holders_.find(word);
        held != holders_.end() && held->second == std::this_thread::get_id()) {
        throw Error("this rank already holds mutex {} of rank {}; unlock it first", mutex, rank);
    }
    guard.unlock();
    job::Lock(job_, channel_, blocks_, word).acquire(true);
    guard.lock();
    holders_[word] = std::this_thread::get_id();
}

void Mutexes::unlock(int mutex, int rank) {
    const std::size_t word = word_of(mutex, rank);
    std::unique_lock guard(holders_mutex_);
    if (holders_.erase(word) == 0)
        throw Error("this rank does not hold mutex {} of rank {}; lock it first", mutex, rank);
    guard.unlock();
    job::Lock(job_, channel_, blocks_, word).release();
}

}  // namespace farside::armci
