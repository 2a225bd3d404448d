#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>

namespace farside::ofi {

using Info = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;

struct Close {
    void operator()(auto* object) const { fi_close(&object->fid); }
};
template <typename Object>
using Owned = std::unique_ptr<Object, Close>;

// The few functions that libfabric exports. The rest of it is reached through its objects.
struct Libfabric {
    // Throws if it is not there, or too old.
    explicit Libfabric(const std::string& file);

    Info own(fi_info* info) const { return {info, freeinfo}; }
    // Either sign will do.
    std::string describe(long error) const;
    // Throws "cannot STEP" unless the result is 0.
    void check(long result, const char* step) const;

    std::uint32_t version = 0;  // the library's
    std::uint32_t api = 0;      // what we ask of it
    decltype(&fi_getinfo) getinfo = nullptr;
    decltype(&fi_freeinfo) freeinfo = nullptr;
    decltype(&fi_dupinfo) dupinfo = nullptr;
    decltype(&fi_fabric) fabric = nullptr;
    decltype(&fi_strerror) strerror = nullptr;
};

// What later versions added. The library at run time may be newer than the headers.
namespace later {

inline constexpr std::uint32_t dma_buf_api = FI_VERSION(1, 20);
inline constexpr std::uint64_t mr_dma_buf = 1ULL << 40;
inline constexpr int opt_cuda_api_permitted = 10;
inline constexpr int opt_max_msg_size = 12;
inline constexpr int opt_max_rma_size = 14;
// Providers' own, from their headers.
inline constexpr int opt_efa_use_unsolicited_write_recv = -(0xefa << 16) + 8;
inline constexpr int cxi_set_mr_match_events = -(0xccc << 16) + 3;
inline constexpr int cxi_set_prov_key_cache = -(0xccc << 16) + 7;

struct DmaBufRange {
    int fd;
    std::uint64_t offset;
    std::size_t length;
    void* base_address;
};

// FI_EFA_GDA_OPS, from 2.3.
struct EfaRing {
    std::byte* entries;
    std::uint32_t entry_bytes;
    std::uint32_t count;
};
struct EfaWorkRing : EfaRing {
    std::uint32_t* doorbell;
    std::uint32_t batch;
};
struct EfaGdaOps {
    static constexpr const char* name = "efa gda ops";

    int (*query_address)(fid_ep*, fi_addr_t, std::uint16_t* handle, std::uint16_t* queue_pair,
                         std::uint32_t* queue_key);
    int (*query_queues)(fid_ep*, EfaWorkRing* sends, EfaWorkRing* receives);
    int (*query_completions)(fid_cq*, EfaRing*);
    void* open_completions_elsewhere;
    std::uint64_t (*local_key_of)(fid_mr*);
};

// A structure of ours, with zeroed room for the fields that it has gained.
template <typename Known>
struct Padded : Known {
    std::array<std::uint64_t, 16> gained;
};

}  // namespace later

}  // namespace farside::ofi
