// A real NCCL all-reduce between two processes on one GPU. Each claims a host of its own, so their
// traffic crosses the plugin. It exits with 77 where there is no GPU.

#include <cuda_runtime_api.h>
#include <nccl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int skipped = 77;

void require(bool holds, const char* what) {
    if (holds) return;
    std::fprintf(stderr, "failed: %s\n", what);
    std::_Exit(EXIT_FAILURE);
}
void check(cudaError_t result) { require(result == cudaSuccess, cudaGetErrorString(result)); }
void check(ncclResult_t result) { require(result == ncclSuccess, ncclGetErrorString(result)); }

void reduce(ncclComm_t communicator, std::size_t rank, std::size_t count) {
    std::vector<unsigned> values(count);
    for (std::size_t i = 0; i < count; ++i)
        values[i] = static_cast<unsigned>((i + count) * (rank + 1));
    const std::size_t bytes = count * sizeof(unsigned);
    void* on_gpu = nullptr;
    check(cudaMalloc(&on_gpu, bytes));
    check(cudaMemcpy(on_gpu, values.data(), bytes, cudaMemcpyHostToDevice));
    check(ncclAllReduce(on_gpu, on_gpu, count, ncclUint32, ncclSum, communicator, nullptr));
    check(cudaMemcpy(values.data(), on_gpu, bytes, cudaMemcpyDeviceToHost));
    check(cudaFree(on_gpu));
    for (std::size_t i = 0; i < count; ++i) require(values[i] == (i + count) * 3, "a sum is wrong");
}

int run(std::size_t rank, int pipe_end) {
    int gpus = 0;
    if (const cudaError_t result = cudaGetDeviceCount(&gpus); result != cudaSuccess || gpus == 0) {
        if (rank == 0) std::printf("skipped: there is no GPU (%s)\n", cudaGetErrorString(result));
        return skipped;
    }
    setenv("NCCL_HOSTID", rank == 0 ? "first" : "second", 1);
    setenv("NCCL_NET_PLUGIN", "farside", 1);
    setenv("NCCL_NET", "Farside", 1);  // so that NCCL cannot fall back
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    ncclUniqueId id{};
    if (rank == 0) check(ncclGetUniqueId(&id));
    require(
        (rank == 0 ? write(pipe_end, &id, sizeof id) : read(pipe_end, &id, sizeof id)) == sizeof id,
        "passing the id");
    ncclComm_t communicator = nullptr;
    check(ncclCommInitRank(&communicator, 2, id, static_cast<int>(rank)));
    for (const std::size_t count : {1UL, 1000UL, 100'003UL, 16UL << 20})
        reduce(communicator, rank, count);
    check(ncclCommDestroy(communicator));
    return EXIT_SUCCESS;
}

}  // namespace

int main() {
    std::array<int, 2> ends{};
    require(pipe(ends.data()) == 0, "pipe");
    const pid_t child = fork();
    require(child >= 0, "fork");
    alarm(240);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return run(1, ends[0]);
    }
    const int ours = run(0, ends[1]);
    int status = 0;
    waitpid(child, &status, 0);
    require(WIFEXITED(status) && WEXITSTATUS(status) == ours, "the second rank");
    return ours;
}
