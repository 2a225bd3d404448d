// An emulated EFA, on which libfabric's own provider runs. `efa-host COMMAND` is the device, and
// serves all processes of that command. These calls look into it, and make it fail.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>

namespace efa {

inline constexpr std::size_t gpus = 8;
inline constexpr std::size_t nics_per_gpu = 4;
inline constexpr std::size_t most_nics = gpus * nics_per_gpu;

enum class Cut : std::uint8_t {
    none,
    errors,   // operations fail, and half of the writes take effect all the same
    silence,  // they vanish, and never complete
};

struct Controls {
    struct Nic {
        std::uint32_t megabits = 0;  // a second, each way. 0 is as fast as it can
        Cut cut = Cut::none;
        bool corrupts = false;  // one bit of each RDMA write that it sends
    };

    std::array<Nic, most_nics> nics{};
    bool copies = true;             // if not, RDMA is checked and completed but moves nothing
    bool takes_gpu_memory = true;   // as with NVIDIA's peer-memory module
    bool keeps_lock_limit = false;  // `ulimit -l`, which would not bind root
    bool holds_write_completions = false;
    bool holds_writes = false;
    pid_t lost_peer = 0;                            // what it sends or is sent vanishes
    std::size_t most_pages = std::size_t{1} << 22;  // that one NIC has registered
    // Each of these counts down, and strikes as it reaches 0.
    std::uint32_t failing_registration = 0;
    std::uint32_t lost_write_completion = 0;
    std::uint32_t lost_immediate = 0;
    std::uint32_t cutting_transfer = 0;  // cuts the NIC that it is posted to
    Cut transfers_cut = Cut::none;
};

// Since the device started.
struct Counts {
    using ByNic = std::array<std::size_t, most_nics>;

    ByNic registrations{};  // that were made
    ByNic sends{};
    ByNic transfers{};        // RDMA reads and writes, by the NIC that they were posted to
    ByNic pinned_bytes{};     // now
    ByNic posted_receives{};  // now
    std::size_t immediates = 0;
    std::size_t not_ready = 0;  // times that a receiver was not
    std::size_t overtaken = 0;  // operations that arrived after a later one
};

inline std::size_t total(const Counts::ByNic& counts) {
    return std::reduce(counts.begin(), counts.end());
}

#pragma GCC visibility push(default)
Controls controls();
void set(const Controls& controls);
Counts counts();
#pragma GCC visibility pop

}  // namespace efa
