#include "armci/memory/allocations.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "job/lifecycle/call.hpp"

namespace farside::armci {
namespace {

Block block_of(const job::Team& team, int member) {
    return team.value_of<std::optional<Block>>(member).value_or(Block());
}

// Of the blocks that the members have just exchanged.
std::uint64_t digest_of(const job::Team& team) {
    std::uint64_t digest = 0;
    for (int member = 0; member < team.size(); ++member) {
        digest = job::mix_into(digest, static_cast<std::uint64_t>(team.pes().at(member)));
        digest = job::mix_into(digest, block_of(team, member).serial);
    }
    return digest;
}

}  // namespace

std::optional<Block> Allocations::try_take(std::size_t bytes) {
    if (bytes == 0) return Block();
    const auto* const start = static_cast<std::byte*>(job_.heap().allocate(bytes));
    if (start == nullptr) return std::nullopt;
    const os::Bytes heap = job_.memory().heap();
    Block block{.data = {static_cast<std::size_t>(start - heap.data()), bytes},
                .serial = ++last_serial_};

    std::shared_ptr<const LocalRegion> region;
    // Only messages reach a smaller one.
    if (job_.networked() && bytes >= usual_message)
        region = job_.network()->try_register(heap.subspan(block.data.offset, bytes));
    if (region) block.key = job_.network()->keys().publish(region.get());
    owned_[block.data.offset] = {block, std::move(region)};
    return block;
}

Block Allocations::find(const void* mine) const {
    if (mine == nullptr) return {};
    const auto found =
        owned_.find(reinterpret_cast<std::uintptr_t>(mine) - os::start_of(job_.memory().heap()));
    if (found == owned_.end()) {
        throw Error(
            "address {} is not the start of an allocation of this rank; pass this rank's own "
            "pointer, and only once",
            mine);
    }
    return found->second.block;
}

void Allocations::release(const Block& block) {
    if (block.data.bytes == 0) return;
    owned_.erase(block.data.offset);  // which deregisters it
    if (job_.networked()) job_.network()->keys().withdraw(block.key);
    job_.heap().free(&job_.memory().heap()[block.data.offset]);
}

bool Allocations::allocate(Group& group, std::size_t bytes, void** addresses) {
    job::Team& team = group.team();
    const std::optional<Block> mine = try_take(bytes);
    if (!mine) {
        log("warning: PE {}: {}: {}", job_.pe(), lifecycle::current_routine,
            job_.heap().explain_failure(bytes, 1));
    }
    team.exchange(mine);
    bool succeeded = true;
    for (int member = 0; member < team.size(); ++member)
        succeeded = succeeded && team.value_of<std::optional<Block>>(member);
    if (!succeeded) release(mine.value_or(Block()));
    if (succeeded && bytes != 0)
        owned_.at(mine.value_or(Block()).data.offset).allocation = digest_of(team);

    for (const int rank : group.members()) {
        const Block block = succeeded ? block_of(team, Group::place_in(team, rank)) : Block();
        directory_.add(rank, block);
        *addresses++ =
            block.data.bytes == 0 ? nullptr : directory_.address_of(rank, block.data.offset);
    }
    return succeeded;
}

void Allocations::free(Group& group, void* mine) {
    job::Team& team = group.team();
    const Block block = find(mine);
    team.exchange(std::optional(block));
    if (mine != nullptr && owned_.at(block.data.offset).allocation != digest_of(team)) {
        throw Error(
            "the ranks do not all free the allocation of address {}; free it in the group "
            "that made it, and in the same order on every rank",
            mine);
    }
    for (int member = 0; member < team.size(); ++member)
        directory_.remove(team.pes().at(member), block_of(team, member));
    release(block);
}

Block Allocations::allocate_alone(std::size_t bytes) {
    const std::optional<Block> block = try_take(bytes);
    if (!block) throw Error(Fault::no_resources, "{}", job_.heap().explain_failure(bytes, 1));
    directory_.add(job_.pe(), *block);
    return *block;
}

void Allocations::free_alone(void* mine) {
    const Block block = find(mine);
    directory_.remove(job_.pe(), block);
    release(block);
}

}  // namespace farside::armci
