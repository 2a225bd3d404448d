#pragma once

// These tests run on a GPU and on the double, so they have a harness that kernels can use. Every PE
// runs every test, and the first failure ends the job.

#include <nvshmem.h>
#include <nvshmemx.h>

#include <cassert>
#include <vector>

#ifndef __CUDACC__
#include "driver.hpp"
#endif

#define EXPECT(...) \
    ((__VA_ARGS__) ? void() : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, __func__))

struct Case {
    const char* name;
    void (*body)();
};
inline std::vector<Case> tests;
// Each is a whole program, which is run by name.
inline std::vector<Case> scenarios;

#define ADD_CASE(list, name)                                         \
    void name();                                                     \
    const bool added_##name = (list.push_back({#name, name}), true); \
    void name()
#define TEST(name) ADD_CASE(tests, name)
#define SCENARIO(name) ADD_CASE(scenarios, name)

__host__ __device__ inline int me() { return nvshmem_my_pe(); }
__host__ __device__ inline int pes() { return nvshmem_n_pes(); }
__host__ __device__ inline int next() { return (me() + 1) % pes(); }
__host__ __device__ inline int previous() { return (me() + pes() - 1) % pes(); }

// In the grid.
__device__ inline unsigned thread() { return threadIdx.x + (blockIdx.x * blockDim.x); }
__device__ inline unsigned threads() { return blockDim.x * gridDim.x; }
// A whole warp, and a short one.
inline constexpr unsigned block_size = 35;

// Differs from PE to PE and from index to index, and is never 0.
template <typename T>
__host__ __device__ T stamp(int pe, size_t index) {
    return static_cast<T>(1 + (((static_cast<size_t>(pe) * 37) + index + (index / 113)) % 113));
}

template <typename Body>
__global__ void run_body(Body body) {  // NOLINT(*-unnecessary-value-param)
    body();
}

template <typename Body>
void launch(dim3 grid, dim3 block, Body body) {
    void* argument = &body;
    EXPECT(cudaLaunchKernel(run_body<Body>, grid, block, &argument, 0, cudaStreamPerThread) ==
           cudaSuccess);
}

template <typename Body>
void run_alone(dim3 grid, dim3 block, Body body) {
    launch(grid, block, body);
    EXPECT(cudaStreamSynchronize(cudaStreamPerThread) == cudaSuccess);
}

// Afterwards, what every PE's kernel did is complete.
template <typename Body>
void run(dim3 grid, dim3 block, Body body) {
    run_alone(grid, block, body);
    nvshmem_barrier_all();
}

// Zeroed memory on the heap, which lasts until the test ends.
inline std::vector<void*> blocks_of_test;
template <typename T>
T* symmetric(size_t count = 1) {
    EXPECT(blocks_of_test.emplace_back(nvshmem_calloc(count, sizeof(T))) != nullptr);
    return static_cast<T*>(blocks_of_test.back());
}

template <typename T>
std::vector<T> stamps(int pe, size_t count) {
    std::vector<T> values(count);
    for (size_t i = 0; i < count; ++i) values[i] = stamp<T>(pe, i);
    return values;
}

template <typename T>
T* stamped(size_t count) {
    T* const block = symmetric<T>(count);
    EXPECT(cudaMemcpy(block, stamps<T>(me(), count).data(), count * sizeof(T), cudaMemcpyDefault) ==
           cudaSuccess);
    EXPECT(cudaDeviceSynchronize() == cudaSuccess);
    nvshmem_barrier_all();
    return block;
}

template <typename T>
std::vector<T> contents(const T* on_gpu, size_t count) {
    std::vector<T> values(count);
    EXPECT(cudaMemcpy(values.data(), on_gpu, count * sizeof(T), cudaMemcpyDefault) == cudaSuccess);
    return values;
}

// Chooses a GPU. Where there is only one, the PEs share it.
void choose_gpu();
void start();
