#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "os/fd.hpp"
#include "os/memory/mapping.hpp"

// What Farside asks of NVIDIA's driver, apart from cuda_pages.hpp. It is loaded at the first call.
// Calls throw with the driver's reason.
namespace farside::gpu {

inline constexpr const char* driver_file = "libcuda.so.1";
// Throws unless the driver's result is success. `attempt` completes "CUDA cannot".
void expect_done(int result, std::string_view attempt);

// Throws unless there is a driver, and a GPU.
void require_driver();
bool has_driver();

// 0 without a driver.
int count_gpus();
// The GPU that the calling thread has chosen, if it has.
std::optional<int> chosen_gpu();
// The GPU that has this address. Nothing for host memory, and without a driver.
std::optional<int> gpu_of(const void* address);
// Empty if that is not known.
std::string pci_address_of(int gpu);

// It gives itself back.
using Memory = std::unique_ptr<std::byte[], std::function<void(std::byte*)>>;  // NOLINT(*-c-arrays)
// Lets another process on this host map an allocation.
using Handle = std::array<char, 64>;

// A GPU's primary context, which is the one that CUDA's runtime uses. It is never released.
class Gpu {
  public:
    explicit Gpu(int number);

    // Makes it the calling thread's for a while.
    class Current {
      public:
        explicit Current(const Gpu& gpu);
        Current(const Current&) = delete;
        Current& operator=(const Current&) = delete;
        ~Current();

      private:
        static constexpr int relaxed_capture = 2;
        int capture_mode_ = relaxed_capture;  // exchanged with the thread's own
    };
    // Makes it the calling thread's for good.
    void choose() const;

    int number() const { return number_; }
    // One of the driver's CU_DEVICE_ATTRIBUTEs, or 0 if it is unknown.
    int attribute(int which) const;
    std::size_t total_memory() const;
    // The result calls `give_back` with this GPU current.
    Memory own(std::byte* start, std::function<int(std::byte*)> give_back) const;
    Memory allocate(std::size_t bytes) const;
    // Host memory that kernels and copy engines reach, at the same address.
    Memory allocate_pinned(std::size_t bytes) const;
    // Lets kernels reach host memory. Null if they do already.
    Memory pin(os::Bytes range) const;
    // The same for a NIC's ring or doorbell, which may be on the NIC, or read-only. It also returns
    // where kernels find it.
    enum class Ring : bool { on_nic, on_host };
    std::pair<std::byte*, Memory> map_ring(os::Bytes range, Ring where) const;
    // Waits for all its kernels and copies.
    void synchronize() const;

    struct Shared {
        Handle handle;       // of a whole allocation
        std::size_t offset;  // within that
    };
    // Nothing unless the range lies within one allocation of a kind that has a handle.
    std::optional<Shared> try_share(os::Bytes range) const;
    // Null if this GPU cannot reach it.
    Memory try_map(const Handle& handle) const;
    // Whether its atomics on that GPU's memory are atomic with that GPU's own.
    bool shares_atomics_with(const std::string& pci_address) const;

    // Makes CUDA's blocking copies end before they return, as a NIC's user needs.
    void prepare_for_nics(os::Bytes range) const;
    // Empty if it cannot be exported.
    os::Fd try_export_dma_buf(os::Bytes pages) const;
    // Lets running kernels see what NICs have written. It needs a Current.
    void flush_rdma_writes() const;
    bool needs_flush() const { return needs_flush_; }

  private:
    int number_;
    int device_ = 0;
    void* context_ = nullptr;
    bool needs_flush_ = false;
};

enum class Image : bool { module, library };
// In a CUmodule or a CUlibrary. It needs a Gpu::Current.
os::Bytes find_variable(Image image, void* handle, const char* name);

// Copies that run in order. Its calls need a Gpu::Current. They wait for no kernel themselves, but
// CUDA holds them up while another thread is in a call that does, such as cudaFree.
class CopyQueue {
  public:
    explicit CopyQueue(const Gpu& gpu);

    // Either end may be any memory.
    void copy(void* to, const void* from, std::size_t bytes) const;
    void zero(os::Bytes range) const;
    void finish() const;
    // For CUDA's runtime.
    void* stream() const { return stream_.get(); }

  private:
    std::unique_ptr<void, void (*)(void*)> stream_;
};

}  // namespace farside::gpu
