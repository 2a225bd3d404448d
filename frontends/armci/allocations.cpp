#include "armci/allocations.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "common/call.hpp"

namespace farside::armci {

Extent Allocations::try_take_bytes(std::size_t bytes) {
    const auto* const start = static_cast<std::byte*>(job_.heap().allocate(bytes));
    if (start == nullptr) return {};
    return {static_cast<std::size_t>(start - job_.memory().heap().data()), bytes};
}

std::optional<Block> Allocations::try_take(std::size_t bytes) {
    if (bytes == 0) return Block();
    Block block{try_take_bytes(bytes), {}};
    if (block.data.bytes == 0) return std::nullopt;

    const os::Bytes heap = job_.memory().heap();
    std::shared_ptr<const LocalRegion> region;
    // Only messages reach a smaller one.
    if (job_.networked() && bytes >= usual_message)
        region = job_.network()->try_register(heap.subspan(block.data.offset, bytes));
    if (region) {
        block.key = try_take_bytes(region->packed_key.size());
        std::copy_n(region->packed_key.begin(), block.key.bytes, &heap[block.key.offset]);
    }
    owned_[block.data.offset] = {block, std::move(region)};
    return block;
}

Extent Allocations::find(const void* mine) const {
    if (mine == nullptr) return {};
    const auto found =
        owned_.find(reinterpret_cast<std::uintptr_t>(mine) - os::start_of(job_.memory().heap()));
    if (found == owned_.end()) {
        throw Error(
            "address {} is not the start of an allocation of this rank; pass this rank's own "
            "pointer, and only once",
            mine);
    }
    return found->second.block.data;
}

void Allocations::release(Extent data) {
    if (data.bytes == 0) return;
    const Block block = owned_.extract(data.offset).mapped().block;  // which deregisters it
    for (const Extent part : {block.data, block.key}) {
        if (part.bytes != 0) job_.heap().free(&job_.memory().heap()[part.offset]);
    }
}

bool Allocations::allocate(Group& group, std::size_t bytes, void** addresses) {
    job::Team& team = group.team();
    const std::optional<Block> mine = try_take(bytes);
    if (!mine) {
        log("warning: PE {}: {}: {}", job_.pe(), front::current_routine,
            job_.heap().explain_failure(bytes, 1));
    }
    team.exchange(mine);
    bool succeeded = true;
    for (int member = 0; member < team.size(); ++member)
        succeeded = succeeded && team.value_of<std::optional<Block>>(member);
    if (!succeeded) release(mine.value_or(Block()).data);

    for (const int rank : group.members()) {
        const auto theirs = team.value_of<std::optional<Block>>(group.place_in(team, rank));
        const Block block = succeeded ? theirs.value_or(Block()) : Block();
        directory_.add(rank, block);
        *addresses++ =
            block.data.bytes == 0 ? nullptr : directory_.address_of(rank, block.data.offset);
    }
    return succeeded;
}

void Allocations::free(Group& group, void* mine) {
    job::Team& team = group.team();
    const Extent data = find(mine);
    team.exchange(data);
    for (int member = 0; member < team.size(); ++member)
        directory_.remove(team.pes().at(member), team.value_of<Extent>(member));
    release(data);
}

Block Allocations::allocate_alone(std::size_t bytes) {
    const std::optional<Block> block = try_take(bytes);
    if (!block) throw Error(Fault::no_resources, "{}", job_.heap().explain_failure(bytes, 1));
    directory_.add(job_.pe(), *block);
    return *block;
}

void Allocations::free_alone(void* mine) {
    const Extent data = find(mine);
    directory_.remove(job_.pe(), data);
    release(data);
}

}  // namespace farside::armci
