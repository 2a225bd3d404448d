#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

// A stand-in for NVIDIA's driver, with two GPUs whose memory is the host's. It aborts when one of
// the real one's rules is broken, starts each copy as late as it may, and blocks where the real one
// does. These variables change it:
//
//   DOUBLE_GPUS              how many it has instead, up to 8
//   DOUBLE_WITHOUT_GPUS      it finds none
//   DOUBLE_WITHOUT_ATOMICS   one GPU's atomics do not work on the other's memory
//   DOUBLE_WITHOUT_IPC       another process's memory cannot be mapped
//   DOUBLE_WITHOUT_EXPORT    the pages of cuMemCreate cannot be offered to one
//   DOUBLE_WITH_GDRCOPY      the stand-in for GDRCopy works
//   DOUBLE_OWNS_ALL_MEMORY   any address passes for the first GPU's
#pragma GCC visibility push(default)
namespace gpu_double {

int gpus();

// While this is on, new allocations crash a CPU that touches them.
void hide_memory(bool hidden);
// Where the CPU finds a GPU's byte, or a pinned one. Null for any other.
std::byte* view_of(const void* address);
// A word goes in one piece, and after all before it, as over PCI Express.
void copy(void* to, const void* from, std::size_t bytes);
// While this is on, it is as if there were a BlockingCall.
void block_copies(bool blocked);
// How many copies CUDA has been asked for.
std::size_t copies();

// A call such as cudaFree, which waits for kernels. Meanwhile no thread can copy or launch.
class BlockingCall {
  public:
    BlockingCall();
    BlockingCall(const BlockingCall&) = delete;
    BlockingCall& operator=(const BlockingCall&) = delete;
    ~BlockingCall();
};
void wait_for_turn();

// Runs it on a thread, after that stream's earlier work. cudaMemcpy waits for a blocking stream.
void enqueue(const void* stream, bool is_blocking, std::function<void()> work);
// Does the copies that the driver has put off, on a stream of cuStreamCreate's.
void catch_up(void* stream);
void wait_for_stream(const void* stream);
void wait_for_work(bool of_all_streams);
std::uint64_t enqueued_so_far();

// In place of a CUmodule or a CUlibrary, with one variable.
struct Image {
    const char* name;
    void* variable;
    std::size_t bytes;
};

}  // namespace gpu_double

// Those that the stand-in for the runtime uses.
extern "C" {
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxSetCurrent(void* context);
int cuCtxGetDevice(int* device);
int cuMemAlloc_v2(std::byte** start, std::size_t bytes);
int cuMemFree_v2(std::byte* start);
}
#pragma GCC visibility pop
