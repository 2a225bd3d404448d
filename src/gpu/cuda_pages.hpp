#pragma once

#include <cstdint>

#include "base/bytes.hpp"
#include "gpu/cuda.hpp"

// CUDA's virtual memory, in which addresses and the pages behind them are made apart. Calls throw
// with the driver's reason.
namespace farside::gpu {

// Sizes and addresses are multiples of this.
inline constexpr std::size_t large_page = 2 * MiB;

// Memory on a GPU, with no address. It lasts while this or a mapping of it does.
class Pages {
  public:
    static Pages create(const Gpu& gpu, std::size_t bytes);
    // Those that the program has made with cuMemCreate, and mapped there.
    static Pages behind(const Gpu& gpu, void* address);
    // From another process's share().
    static Pages receive(const Gpu& gpu, int file);
    Pages(const Pages&) = delete;
    Pages& operator=(const Pages&) = delete;
    ~Pages();

    os::Fd share() const;
    // The range is within reserve_addresses(). That GPU may then read and write them.
    Memory map(os::Bytes range) const;

  private:
    Pages(const Gpu& gpu, std::uint64_t handle) : gpu_(gpu), handle_(handle) {}

    const Gpu& gpu_;
    std::uint64_t handle_;
};

// It must outlast the mappings within it.
Memory reserve_addresses(const Gpu& gpu, std::size_t bytes);

}  // namespace farside::gpu
