// The kernel of queues_test.cpp.

#include <farside/nvshmem/queues.h>

#include "queues_test.hpp"

using namespace farside::kernel;

__global__ void exercise_queues(const Exercise exercise) {  // NOLINT(*-unnecessary-value-param)
    Queue& queue = exercise.queues[(blockIdx.x + (threadIdx.x / 32)) % exercise.queue_count];
    const auto address = [&](size_t part, size_t index) {
        return reinterpret_cast<uintptr_t>(exercise.words + (part * Exercise::count) + index);
    };
    constexpr size_t run = 35;
    static_assert(Exercise::count % run == 0);
    for (size_t first = run * (threadIdx.x + (blockIdx.x * blockDim.x)); first < Exercise::count;
         first += run * blockDim.x * gridDim.x) {
        Message message = exercise.by_nic[queue.nic];
        message.bytes = sizeof(uint64_t);
        message.writes = message.is_value = true;
        uint64_t end = 0;
        for (size_t i = first; i < first + run; ++i) {
            message.local = i + 1;
            message.remote = address(0, i);
            end = submit(queue, message);
        }
        drain(queue, end);

        message.bytes = run * sizeof(uint64_t);
        message.is_value = false;
        message.local = address(0, first);
        message.remote = address(1, first);
        drain(queue, submit(queue, message));

        message.writes = false;
        message.local = address(2, first);
        drain(queue, submit(queue, message));
        for (size_t i = first; i < first + run; ++i) {
            if (load(exercise.words + (2 * Exercise::count) + i, cuda::memory_order_relaxed) !=
                i + 1)
                store(exercise.wrong, uint64_t{1}, cuda::memory_order_relaxed);
        }
    }
}

bool launch_exercise(Exercise exercise, unsigned blocks, unsigned threads) {
    void* argument = &exercise;
    return cudaLaunchKernel(exercise_queues, blocks, threads, &argument, 0, nullptr) == cudaSuccess;
}

bool wait_for_exercise() { return cudaDeviceSynchronize() == cudaSuccess; }
