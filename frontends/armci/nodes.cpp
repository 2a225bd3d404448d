#include "armci/nodes.hpp"

#include <algorithm>

namespace farside::armci {
namespace {

// Whether each heap that is mapped here is where its owner has it.
bool shares_pointers(const job::Job& job, const Directory& directory) {
    for (int rank = 0; rank < job.pes(); ++rank) {
        const std::byte* const view = job.memory().on(rank, {}).mapped;
        if (view != nullptr && view != directory.address_of(rank, 0)) return false;
    }
    return true;
}

std::vector<int> find_firsts(job::Job& job, const Directory& directory) {
    job::Team& world = job.world();
    world.exchange(shares_pointers(job, directory));
    std::vector<int> firsts{0};
    for (int rank = 1; rank < job.pes(); ++rank) {
        if (job.host_of(rank) != job.host_of(rank - 1) || !world.value_of<bool>(rank) ||
            !world.value_of<bool>(rank - 1)) {
            firsts.push_back(rank);
        }
    }
    firsts.push_back(job.pes());
    return firsts;
}

}  // namespace

Nodes::Nodes(job::Job& job, const Directory& directory)
    : firsts_(find_firsts(job, directory)), mine_(of_rank(job.pe())) {}

int Nodes::of_rank(int rank) const {
    as_index(rank, static_cast<std::size_t>(firsts_.back()), "rank");
    return static_cast<int>(std::ranges::upper_bound(firsts_, rank) - firsts_.begin()) - 1;
}

job::PeRange Nodes::ranks_of(int node) const {
    const std::size_t index = as_index(node, firsts_.size() - 1, "node");
    return {firsts_[index], 1, firsts_[index + 1] - firsts_[index]};
}

}  // namespace farside::armci
