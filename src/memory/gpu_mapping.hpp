// GPU memory that another process on this host reaches by CUDA IPC.
#pragma once

#include <map>

#include "base/codec.hpp"
#include "gpu/staging.hpp"
#include "transport/shm/shared_gate.hpp"

namespace farside {

// What its owner tells.
struct GpuExport {
    static GpuExport of(const gpu::Gpu& gpu, os::Bytes range);

    bool empty() const { return process == 0; }
    static void fields(auto& self, auto& codec) {
        codec(self.process, self.address, self.handle, self.offset);
    }

    std::uint64_t process = 0;
    std::uint64_t address = 0;  // there
    Blob handle;                // of its allocation. It is empty if CUDA gives none
    std::uint64_t offset = 0;   // within that
};

// The holder's side. Any thread may use it.
class GpuMapping {
  public:
    enum class Outcome : std::uint8_t {
        done,
        shut_out,  // the gate is closed
        refused,   // by CUDA
    };

    // It maps the memory at the first copy. Throws if the gate cannot be mapped.
    GpuMapping(GpuExport exported, int gate) : export_(std::move(exported)), gate_(gate) {}

    // The pieces are on that GPU. This blocks.
    Outcome copy(Staging& ours, bool write, std::span<const Piece> pieces);

  private:
    // Null if that GPU cannot reach it.
    std::byte* start_on(const gpu::Gpu& gpu);

    const GpuExport export_;
    const shm::SharedGate gate_;
    std::mutex mutex_;
    std::map<int, gpu::Memory> by_gpu_;
};

}  // namespace farside
