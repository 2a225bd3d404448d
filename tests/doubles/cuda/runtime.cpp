#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "cuda_runtime.h"
#include "driver.hpp"

namespace gpu_double {
namespace {

constexpr unsigned lanes = 32;

class Barrier {
  public:
    explicit Barrier(unsigned threads) : threads_(threads) {
        pthread_barrier_init(&barrier_, nullptr, threads);
    }
    Barrier(const Barrier&) = delete;
    Barrier& operator=(const Barrier&) = delete;
    ~Barrier() { pthread_barrier_destroy(&barrier_); }

    unsigned threads() const { return threads_; }
    void wait() {
        if (threads_ > 1) pthread_barrier_wait(&barrier_);
    }
    // `turn` counts the calling thread's votes.
    bool vote(bool mine, unsigned& turn) {
        std::atomic<unsigned>& latest_yes = latest_yes_.at(++turn % 2);
        if (mine) latest_yes = turn;
        wait();
        return latest_yes == turn;
    }

  private:
    std::array<std::atomic<unsigned>, 2> latest_yes_{};
    unsigned threads_;
    pthread_barrier_t barrier_{};
};

// Lanes of a warp that have met in __activemask(), by coming at about the same time.
class Convergence {
  public:
    static std::shared_ptr<Convergence> join(const Barrier* warp, unsigned lane) {
        static std::mutex mutex;
        static std::condition_variable closed;
        static std::map<const Barrier*, std::shared_ptr<Convergence>> open;
        std::unique_lock lock(mutex);
        const auto [place, is_first] = open.try_emplace(warp);
        if (is_first) place->second = std::make_shared<Convergence>();
        std::shared_ptr<Convergence> ours = place->second;
        ours->mask |= 1U << lane;
        if (!is_first) {
            closed.wait(lock, [&] { return ours->barrier != nullptr; });
            return ours;
        }
        lock.unlock();
        std::this_thread::yield();
        lock.lock();
        ours->barrier = std::make_unique<Barrier>(std::popcount(ours->mask));
        open.erase(place);
        closed.notify_all();
        return ours;
    }

    unsigned mask = 0;
    std::unique_ptr<Barrier> barrier;
    std::array<std::uint64_t, lanes> values{};
};

thread_local std::shared_ptr<Convergence> my_lanes;
thread_local unsigned my_lane = 0;
thread_local Barrier* my_block = nullptr;
thread_local Barrier* my_warp = nullptr;
thread_local unsigned block_votes = 0;
thread_local unsigned warp_votes = 0;
std::atomic<unsigned> most_blocks = 0;

dim3 index_in(dim3 shape, unsigned number) {
    return {number % shape.x, number / shape.x % shape.y, number / shape.x / shape.y};
}

// As with CUDA, a thread that has chosen no GPU gets the first.
int use_gpu() {
    int device = 0;
    if (cuCtxGetDevice(&device) != 0) cudaSetDevice(0);
    return device;
}

// The two default streams block. Any other is one of the driver's.
bool is_default(cudaStream_t stream) { return stream == nullptr || stream == cudaStreamPerThread; }

const void* identity_of(cudaStream_t stream) {
    thread_local char own = 0;
    return stream == cudaStreamPerThread ? static_cast<const void*>(&own) : stream;
}

void add_work(cudaStream_t stream, std::function<void()> work) {
    if (!is_default(stream)) catch_up(stream);
    enqueue(identity_of(stream), is_default(stream), std::move(work));
}

void run_grid(dim3 grid, dim3 block, const std::function<void()>& kernel) {
    const unsigned block_size = block.x * block.y * block.z;
    std::deque<Barrier> barriers;
    std::vector<std::jthread> threads;
    for (unsigned number = 0; number < grid.x * grid.y * grid.z; ++number) {
        Barrier* const whole = &barriers.emplace_back(block_size);
        for (unsigned thread = 0; thread < block_size; ++thread) {
            if (thread % lanes == 0) barriers.emplace_back(std::min(lanes, block_size - thread));
            threads.emplace_back([=, &kernel, warp = &barriers.back()] {
                in_kernel = true;
                my_block = whole;
                my_warp = warp;
                my_lane = thread % lanes;
                gridDim = grid;
                blockDim = block;
                blockIdx = index_in(grid, number);
                threadIdx = index_in(block, thread);
                kernel();
            });
        }
    }
}

}  // namespace

cudaError_t launch(dim3 grid, dim3 block, cudaStream_t stream, std::function<void()> kernel) {
    if (grid.x > most_blocks) most_blocks = grid.x;
    add_work(stream, [=, kernel = std::move(kernel)] { run_grid(grid, block, kernel); });
    return cudaSuccess;
}

unsigned take_most_blocks() { return most_blocks.exchange(0); }

}  // namespace gpu_double

using namespace gpu_double;

// NOLINTBEGIN(*-reserved-identifier)
void __syncthreads() { my_block->wait(); }

int __syncthreads_or(int mine) { return my_block->vote(mine != 0, block_votes); }

int __any_sync(unsigned /*mask*/, int mine) { return my_warp->vote(mine != 0, warp_votes); }

void __syncwarp(unsigned mask) {
    if (std::cmp_equal(std::countr_one(mask), my_warp->threads())) {
        my_warp->wait();
    } else {
        my_lanes != nullptr && my_lanes->mask == mask ? my_lanes->barrier->wait() : std::abort();
    }
}

unsigned __activemask() {
    return my_warp->threads() == 1 ? 1 : (my_lanes = Convergence::join(my_warp, my_lane))->mask;
}

// Only once after each __activemask().
std::uint64_t __shfl_sync(unsigned mask, std::uint64_t mine, int lane) {
    if (std::has_single_bit(mask)) return mine;
    my_lanes->values.at(my_lane) = mine;
    __syncwarp(mask);
    return my_lanes->values.at(static_cast<std::size_t>(lane));
}

void __threadfence_system() { std::atomic_thread_fence(std::memory_order_seq_cst); }

// There are far more threads than cores.
void __nanosleep(unsigned /*nanoseconds*/) {
    thread_local unsigned polls = 0;
    ++polls % 16 != 0 ? std::this_thread::yield()
                      : std::this_thread::sleep_for(std::chrono::microseconds(50));
}

unsigned __isGlobal(const void* address) { return view_of(address) != nullptr; }
// NOLINTEND(*-reserved-identifier)

const char* cudaGetErrorString(cudaError_t /*error*/) { return "invalid argument"; }

cudaError_t cudaGetDeviceCount(int* count) {
    *count = gpus();
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
    *device = use_gpu();
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= gpus()) return cudaErrorInvalidValue;
    void* context = nullptr;
    cuDevicePrimaryCtxRetain(&context, device);
    cuCtxSetCurrent(context);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int /*device*/) {
    *value = 2;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int threads,
                                                          std::size_t /*shared_bytes*/) {
    *blocks = 64 / threads;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void** start, std::size_t bytes) {
    use_gpu();
    return cuMemAlloc_v2(reinterpret_cast<std::byte**>(start), bytes) == 0 ? cudaSuccess
                                                                           : cudaErrorInvalidValue;
}

cudaError_t cudaFree(void* start) {
    use_gpu();
    cuMemFree_v2(static_cast<std::byte*>(start));
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/) {
    const BlockingCall call;
    wait_for_work(false);
    copy(to, from, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

// With memory that is not pinned, it blocks.
cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                              std::size_t from_pitch, std::size_t width, std::size_t rows,
                              cudaMemcpyKind /*kind*/, cudaStream_t stream) {
    add_work(stream, [=] {
        for (std::size_t row = 0; row < rows; ++row)
            copy(static_cast<char*>(to) + (row * to_pitch),
                 static_cast<const char*>(from) + (row * from_pitch), width);
    });
    if (view_of(to) != nullptr && view_of(from) != nullptr) return cudaSuccess;
    const BlockingCall call;
    return cudaStreamSynchronize(stream);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
    attributes->devicePointer = view_of(address) != nullptr ? address : nullptr;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    wait_for_stream(identity_of(stream));
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
    wait_for_work(true);
    return cudaSuccess;
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                        std::size_t shared_bytes, cudaStream_t stream) {
    return cudaLaunchKernel(reinterpret_cast<void (*)(void*)>(const_cast<void*>(kernel)), grid,
                            block, arguments, shared_bytes, stream);
}
