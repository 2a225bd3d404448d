#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "control.hpp"
#include "transport/ofi/libfabric.hpp"

namespace strict {

// The sizes and queues are smaller than the real ones, so that tests meet them.
struct Rules {
    std::string_view name;
    const char* provider;
    std::uint32_t protocol;
    std::uint64_t mode;
    int mr_mode;
    std::size_t key_bytes;
    std::size_t max_send;
    std::size_t max_rma;
    std::size_t prefix;
    bool has_wait_fd;

    bool is_verbs() const { return protocol == FI_PROTO_RXM; }
    bool is_cxi() const { return protocol == FI_PROTO_CXI; }
    bool has(int mr_bit) const { return (mr_mode & mr_bit) != 0; }
};
const Rules& rules();

inline constexpr std::size_t send_queue = 24;
inline constexpr std::size_t receive_queue = 12;
inline constexpr std::size_t inject_size = 64;

// Aborts unless the rule holds.
void require(bool holds, const char* rule);

// One lock covers all of the provider.
inline std::mutex big_lock;
inline Counts totals;

struct Memory;
struct Domain : fid_domain {
    std::size_t nic = 0;
    bool takes_device_memory = false;
    std::set<Memory*> memories;
    std::set<std::uint64_t> withdrawn_keys;
    bool counts_matches = false;
    bool caches_keys = true;
    // Writes that have completed, and are still on their way from the NIC to memory.
    std::vector<std::pair<std::byte*, std::vector<std::byte>>> in_the_nic;

    // Before whatever PCI Express keeps behind them.
    void finish_writes() {
        for (const auto& [place, data] : std::exchange(in_the_nic, {}))
            std::ranges::copy(data, place);
    }
};

struct Memory : fid_mr {
    Domain* domain = nullptr;
    std::span<std::byte> range;
    std::uint64_t access = 0;
    std::uint64_t base = 0;
    const struct fid* endpoint = nullptr;
    bool enabled = false;
    bool stale = false;          // its pages were unmapped, so a NIC would use the old ones
    std::uintptr_t address = 0;  // as the program knows it
    void* dma_buf_view = nullptr;
};

extern fi_ops_mr memory_operations;
// Requires a descriptor where the rules do, and a sound one wherever it is given. Returns what
// the NIC touches, which for a dma-buf is at another address.
std::span<std::byte> find_local(const Domain& domain, const void* descriptor,
                                std::span<std::byte> range, std::uint64_t access);
// Empty if the key has been withdrawn.
std::span<std::byte> find_remote(const Domain& domain, const fi_rma_iov& remote,
                                 std::uint64_t access);

int open_av(fid_domain* domain, fi_av_attr* attributes, fid_av** av, void* context);
int open_cq(fid_domain* domain, fi_cq_attr* attributes, fid_cq** cq, void* context);
int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** ep, void* context);
int try_wait(fid_fabric* fabric, fid** queues, int count);

// A table of operations. Those left null crash whoever calls them.
template <typename Table, typename Fill>
Table table(Fill fill) {
    Table made{};
    made.size = sizeof made;
    fill(made);
    return made;
}

template <typename Object, typename Base>
Object& as(Base* base) {
    return *reinterpret_cast<Object*>(base);
}

}  // namespace strict
