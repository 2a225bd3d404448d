#include "armci/memory/directory.hpp"

#include <fmt/format.h>

#include "base/error.hpp"

namespace farside::armci {

Directory::Directory(job::Job& job) : job_(job), owners_(static_cast<std::size_t>(job.pes())) {
    job.world().exchange(os::start_of(job.memory().heap()));
    for (int rank = 0; Owner & owner : owners_)
        owner.heap = job.world().value_of<std::uintptr_t>(rank++);
}

std::vector<Directory::Entry>::iterator Directory::Owner::from(std::size_t offset) {
    return std::ranges::upper_bound(entries, offset, {},
                                    [](const Entry& entry) { return entry.block.data.end(); });
}

void Directory::add(int rank, const Block& block) {
    if (block.data.bytes == 0) return;
    erase(rank, block.data, std::nullopt);  // a block that its owner has freed without us
    Owner& owner = owners_[check_rank(rank)];
    const std::scoped_lock lock(lock_);
    owner.entries.insert(owner.from(block.data.offset), {block, nullptr});
}

void Directory::remove(int rank, const Block& block) { erase(rank, block.data, block.serial); }

void Directory::erase(int rank, Extent extent, std::optional<std::uint64_t> serial) {
    Owner& owner = owners_[check_rank(rank)];
    std::vector<Entry> removed;  // outside the lock, since a region tells its owner
    const std::scoped_lock lock(lock_);
    const auto first = owner.from(extent.offset);
    const auto last = std::find_if(first, owner.entries.end(), [&](const Entry& entry) {
        return !entry.block.data.overlaps(extent) ||
               entry.block.serial != serial.value_or(entry.block.serial);
    });
    std::move(first, last, std::back_inserter(removed));
    owner.entries.erase(first, last);
    owner.latest.set({});
}

void Directory::search(int rank, Extent range) {
    Owner& owner = owners_[check_rank(rank)];
    const std::scoped_lock lock(lock_);
    const auto entry = owner.from(range.offset);
    const Extent found = entry == owner.entries.end() ? Extent() : entry->block.data;
    if (found.contains(range)) {
        owner.latest.set(found);
        return;
    }

    const void* const address = address_of(rank, range.offset);
    if (!found.contains({range.offset, 1})) {
        throw Error(
            "address {} is in no allocation of rank {}; use the pointer that ARMCI_Malloc gave for "
            "that rank, before it is freed, and only within the group that allocated it",
            address, rank);
    }
    throw Error(
        "{} bytes at address {} run {} bytes past the end of rank {}'s allocation of {} bytes at "
        "{}; check the counts and strides",
        range.bytes, address, range.bytes - (found.end() - range.offset), rank, found.bytes,
        fmt::ptr(address_of(rank, found.offset)));
}

Directory::Registration Directory::registration_of(int rank, Extent range) {
    Owner& owner = owners_[check_rank(rank)];
    std::unique_lock lock(lock_);
    const auto entry = owner.from(range.offset);
    if (entry == owner.entries.end() || !entry->block.data.contains(range)) return {};
    const Block block = entry->block;
    if (entry->region || block.key == job::KeyDirectory::no_entry)
        return {entry->region, block.data.offset};
    lock.unlock();

    const std::shared_ptr<rma::RemoteRegion> region = job_.network()->keys().fetch(rank, block.key);
    lock.lock();
    // The caller is using the block, so it is still there.
    std::shared_ptr<rma::RemoteRegion>& kept = owner.from(range.offset)->region;
    if (!kept) kept = region;
    return {region, block.data.offset};
}

}  // namespace farside::armci
