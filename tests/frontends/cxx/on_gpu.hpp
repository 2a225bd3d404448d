#pragma once

#include "doubles/cuda/driver.hpp"
#include "gpu/cuda.hpp"
#include "pair.hpp"

namespace farside {

// A region in the memory of a GPU, which is the double's. A CPU that touches it crashes, if it is
// `hidden`.
class OnGpu {
  public:
    OnGpu(const Engine& engine, int gpu, const Blob& data, bool hidden = true)
        : memory_(allocate(gpu, data, hidden)),
          region(need(engine.register_memory(memory_.get(), data.size(),
                                             {Rights::read_write, MemoryType::cuda, gpu}))) {}

    std::byte* data() const { return memory_.get(); }
    std::span<const std::byte> contents() const {
        return {gpu_double::view_of(data()), region.size()};
    }

  private:
    static gpu::Memory allocate(int gpu, const Blob& data, bool hidden) {
        gpu_double::hide_memory(hidden);
        gpu::Memory memory = gpu::Gpu(gpu).allocate(data.size());
        gpu_double::hide_memory(false);
        std::ranges::copy(data, gpu_double::view_of(memory.get()));
        return memory;
    }

    gpu::Memory memory_;

  public:
    const Region region;
};

}  // namespace farside
