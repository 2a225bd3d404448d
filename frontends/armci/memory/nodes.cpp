#include "armci/memory/nodes.hpp"

#include <numeric>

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

int find_size(job::Job& job, const Directory& directory) {
    job::Team& world = job.world();
    world.exchange(shares_pointers(job, directory));
    int size = job.pes();
    for (int rank = 1; rank < job.pes(); ++rank) {
        if (job.host_of(rank) != job.host_of(rank - 1) || !world.value_of<bool>(rank) ||
            !world.value_of<bool>(rank - 1)) {
            size = std::gcd(size, rank);
        }
    }
    return size;
}

}  // namespace

Nodes::Nodes(job::Job& job, const Directory& directory)
    : size_(find_size(job, directory)), count_(job.pes() / size_), mine_(job.pe() / size_) {}

int Nodes::of_rank(int rank) const {
    as_index(rank, static_cast<std::size_t>(count_) * static_cast<std::size_t>(size_), "rank");
    return rank / size_;
}

job::PeRange Nodes::ranks_of(int node) const {
    as_index(node, static_cast<std::size_t>(count_), "node");
    return {node * size_, 1, size_};
}

}  // namespace farside::armci
