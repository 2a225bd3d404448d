// A stand-in for the driver's header, with its virtual memory calls.
#pragma once

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(*-enum-size): CUDA's names
using CUdeviceptr = std::uintptr_t;
using CUmemGenericAllocationHandle = std::uint64_t;
enum {
    CUDA_SUCCESS = 0,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1,
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3
};
// NOLINTEND(*-enum-size)

struct CUmemLocation {
    int type;
    int id;
};
struct CUmemAllocationProp {
    int type;
    int requestedHandleTypes;
    CUmemLocation location;
};
struct CUmemAccessDesc {
    CUmemLocation location;
    int flags;
};

extern "C" {
int cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t bytes,
                const CUmemAllocationProp* properties, std::uint64_t flags);
int cuMemAddressReserve(CUdeviceptr* start, std::size_t bytes, std::size_t alignment,
                        CUdeviceptr wish, std::uint64_t flags);
int cuMemMap(CUdeviceptr start, std::size_t bytes, std::size_t offset,
             CUmemGenericAllocationHandle handle, std::uint64_t flags);
int cuMemSetAccess(CUdeviceptr start, std::size_t bytes, const CUmemAccessDesc* permissions,
                   std::size_t count);
}
