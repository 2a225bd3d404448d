// Compares our declarations with NCCL's own headers. It passes by compiling.

#include <nccl_net.h>
#include <nccl_rma.h>

#include <type_traits>

#include "nccl/abi.hpp"

namespace {

using namespace farside::nccl::abi;

// Both pass the same number of arguments, of the same sizes, with pointers in the same places.
template <typename... Ours, typename... Theirs>
consteval bool are_alike(Result (* /*ours*/)(Ours...), ncclResult_t (* /*theirs*/)(Theirs...)) {
    return (
        (sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>) &&
        ...);
}

#define SAME_PLACE(Ours, ours, Theirs, theirs)                        \
    static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                  sizeof(Ours{}.ours) == sizeof(Theirs{}.theirs));
#define SAME_CALL(Ours, ours, Theirs, theirs) \
    SAME_PLACE(Ours, ours, Theirs, theirs)    \
    static_assert(are_alike(Ours{}.ours, Theirs{}.theirs));

#define SAME_PROPERTIES(Ours, Theirs)                    \
    SAME_PLACE(Ours, pci_path, Theirs, pciPath)          \
    SAME_PLACE(Ours, guid, Theirs, guid)                 \
    SAME_PLACE(Ours, pointers, Theirs, ptrSupport)       \
    SAME_PLACE(Ours, forces_flush, Theirs, forceFlush)   \
    SAME_PLACE(Ours, megabits_per_second, Theirs, speed) \
    SAME_PLACE(Ours, most_grouped, Theirs, maxRecvs)     \
    SAME_PLACE(Ours, offload, Theirs, netDeviceType)     \
    SAME_PLACE(Ours, members, Theirs, vProps)            \
    SAME_PLACE(Ours, largest_collective, Theirs, maxCollBytes)

#define SAME_NETWORK(Ours, Theirs)                                 \
    SAME_CALL(Ours, opening.init, Theirs, init)                    \
    SAME_CALL(Ours, opening.listen, Theirs, listen)                \
    SAME_CALL(Ours, opening.connect, Theirs, connect)              \
    SAME_CALL(Ours, traffic.accept, Theirs, accept)                \
    SAME_CALL(Ours, traffic.register_dma_buf, Theirs, regMrDmaBuf) \
    SAME_CALL(Ours, traffic.send, Theirs, isend)                   \
    SAME_CALL(Ours, traffic.receive, Theirs, irecv)                \
    SAME_CALL(Ours, traffic.flush, Theirs, iflush)                 \
    SAME_CALL(Ours, traffic.close_listener, Theirs, closeListen)   \
    SAME_CALL(Ours, fuse, Theirs, makeVDevice)

#define SAME_ONE_SIDED(Ours, Theirs)                                   \
    static_assert(sizeof(Ours) == sizeof(Theirs));                     \
    SAME_CALL(Ours, grouping.init, Theirs, init)                       \
    SAME_CALL(Ours, grouping.listen, Theirs, listen)                   \
    SAME_CALL(Ours, grouping.connect, Theirs, connect)                 \
    SAME_CALL(Ours, grouping.create_contexts, Theirs, createContext)   \
    SAME_CALL(Ours, grouping.register_memory, Theirs, regMrSym)        \
    SAME_CALL(Ours, grouping.register_dma_buf, Theirs, regMrSymDmaBuf) \
    SAME_CALL(Ours, grouping.deregister, Theirs, deregMrSym)           \
    SAME_CALL(Ours, grouping.destroy_contexts, Theirs, destroyContext) \
    SAME_CALL(Ours, grouping.close_group, Theirs, closeColl)           \
    SAME_CALL(Ours, operations.put, Theirs, iput)                      \
    SAME_CALL(Ours, operations.put_signal, Theirs, iputSignal)         \
    SAME_CALL(Ours, operations.get, Theirs, iget)                      \
    SAME_CALL(Ours, operations.flush, Theirs, iflush)                  \
    SAME_CALL(Ours, operations.test, Theirs, test)                     \
    SAME_CALL(Ours, operations.query_error, Theirs, queryLastError)

using Table10 = Table<10, void*>;
using Table11 = Table<11, void*>;
using Table12 = Table<12, void*>;

SAME_PROPERTIES(Properties<9>, ncclNetProperties_v9_t)
SAME_PROPERTIES(Properties<11>, ncclNetProperties_v11_t)
SAME_PROPERTIES(Properties<12>, ncclNetProperties_v12_t)
SAME_PLACE(Properties<12>, plane, ncclNetProperties_v12_t, planeId)
SAME_NETWORK(Table<9>, ncclNet_v9_t)
SAME_NETWORK(Table10, ncclNet_v10_t)
SAME_NETWORK(Table11, ncclNet_v11_t)
SAME_NETWORK(Table12, ncclNet_v12_t)
SAME_ONE_SIDED(RmaTable13, ncclRma_v13_t)
SAME_ONE_SIDED(RmaTable14, ncclRma_v14_t)
SAME_PLACE(ContextOptions<13>, contexts, ncclGinConfig_v13_t, nContexts)
SAME_PLACE(ContextOptions<14>, contexts, ncclRmaConfig_v14_t, nContexts)

static_assert(sizeof(Properties<12>) == sizeof(ncclNetProperties_v12_t));
static_assert(gin_proxy == NCCL_NET_DEVICE_GIN_PROXY && handle_bytes == NCCL_NET_HANDLE_MAXSIZE);
static_assert(increment == NCCL_NET_SIGNAL_OP_INC && add == NCCL_NET_SIGNAL_OP_ADD);
static_assert(host == NCCL_PTR_HOST && cuda == NCCL_PTR_CUDA && dma_buf == NCCL_PTR_DMABUF);

}  // namespace
