#include <cstdlib>
#include <cstring>

#include "armci/routines/abi.hpp"
#include "base/error.hpp"

namespace farside::armci {
namespace {

int allocate(void** pointers, armci_size_t bytes, Group& group) {
    library().enter(group);
    return library().allocations.allocate(group, as_size(bytes, "bytes"),
                                          required(pointers, "pointers"))
               ? success
               : 1;
}

int release(void* mine, Group& group) {
    library().enter(group);
    library().allocations.free(group, mine);
    return success;
}

// Any buffer will do for the local side of a transfer.
void* allocate_local(armci_size_t bytes) {
    constexpr std::size_t line = 64;
    if (as_size(bytes, "bytes") == 0) return nullptr;
    return std::aligned_alloc(line, align_up(as_size(bytes, "bytes"), line));
}

void create_segment(std::size_t bytes, armci_meminfo_t& info) {
    if (bytes == 0) throw Error("`bytes` is 0; ask for at least one");
    const Block block = library().allocations.allocate_alone(bytes);
    auto* const address =
        reinterpret_cast<char*>(library().directory.address_of(my_rank(), block.data.offset));
    info = {address, address, bytes, my_rank(), {}};
    std::memcpy(static_cast<void*>(info.idlist), &block, sizeof block);
}

Block block_in(const armci_meminfo_t& info) {
    Block block;
    std::memcpy(static_cast<void*>(&block), static_cast<const void*>(info.idlist), sizeof block);
    if (info.size == 0 || block.data.bytes != info.size ||
        static_cast<void*>(library().directory.address_of(info.cpid, block.data.offset)) !=
            info.armci_addr) {
        throw Error("`info` is not as ARMCI_Memget left it; pass on the whole structure");
    }
    return block;
}

void* attach_segment(const armci_meminfo_t& info) {
    library().directory.add(info.cpid, block_in(info));
    return info.armci_addr;
}

void detach_segment(const armci_meminfo_t& info) {
    if (info.armci_addr == nullptr) return;  // ARMCI_Memctl came first
    const Block block = block_in(info);
    library().links.flush(info.cpid);
    if (info.cpid != my_rank()) library().directory.remove(info.cpid, block);
}

void destroy_segment(armci_meminfo_t& info) {
    if (info.cpid == my_rank()) {
        library().allocations.free_alone(info.armci_addr);
    } else {
        detach_segment(info);
    }
    info.armci_addr = info.addr = nullptr;
}

}  // namespace
}  // namespace farside::armci

using namespace farside::armci;

// All memory is the host's, so a device's name changes nothing.
ROUTINE(int, _Malloc, (void** pointers, armci_size_t bytes),
        allocate(pointers, bytes, implied_group()))
ROUTINE(int, _Malloc_memdev, (void** pointers, armci_size_t bytes, const char* /*device*/),
        allocate(pointers, bytes, implied_group()))
ROUTINE(int, _Malloc_group, (void** pointers, armci_size_t bytes, ARMCI_Group* group),
        allocate(pointers, bytes, group_of(group)))
ROUTINE(int, _Malloc_group_memdev,
        (void** pointers, armci_size_t bytes, ARMCI_Group* group, const char* /*device*/),
        allocate(pointers, bytes, group_of(group)))
ROUTINE(int, _Free, (void* mine), release(mine, implied_group()))
ROUTINE(int, _Free_memdev, (void* mine), release(mine, implied_group()))
ROUTINE(int, _Free_group, (void* mine, ARMCI_Group* group), release(mine, group_of(group)))
ROUTINE(void*, _Malloc_local, (armci_size_t bytes), allocate_local(bytes))
ROUTINE(int, _Free_local, (void* buffer), (std::free(buffer), success))

ROUTINE(void, _Memget, (size_t bytes, armci_meminfo_t* info, int /*flags*/),
        create_segment(bytes, *required(info, "info")))
// The offset is between the creator's address and ours, which are the same.
ROUTINE(void*, _Memat, (armci_meminfo_t * info, long /*offset*/),
        attach_segment(*required(info, "info")))
ROUTINE(void, _Memdt, (armci_meminfo_t * info, long /*offset*/),
        detach_segment(*required(info, "info")))
ROUTINE(void, _Memctl, (armci_meminfo_t * info), destroy_segment(*required(info, "info")))

// A rank may always load and store in its own blocks.
ROUTINE(void, _Access_begin, (void* /*mine*/), farside::cpu::flush())
ROUTINE(void, _Access_end, (void* /*mine*/), farside::cpu::flush())
// Global Arrays says how much to set aside. The heap costs only what is touched.
ROUTINE(void, _Set_shm_limit, (unsigned long /*bytes*/), void())
// Which tells Global Arrays that its arrays must come from ARMCI_Malloc.
ROUTINE(int, _Uses_shm, (), 1)
ROUTINE(int, _Uses_shm_grp, (ARMCI_Group* /*group*/), 1)
