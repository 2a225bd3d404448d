#include "memory/gpu_mapping.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "os/identity.hpp"

namespace farside {
namespace {

// Two containers may give their processes the same number.
std::uint64_t name_of_this_process() {
    static const std::uint64_t salt = os::random_number();
    return salt ^ static_cast<std::uint64_t>(::getpid());
}

}  // namespace

GpuExport GpuExport::of(const gpu::Gpu& gpu, os::Bytes range) {
    GpuExport exported{name_of_this_process(), os::start_of(range), {}, 0};
    if (const auto shared = gpu.try_share(range)) {
        append(exported.handle, shared->handle.data(), shared->handle.size());
        exported.offset = shared->offset;
    }
    return exported;
}

std::byte* GpuMapping::start_on(const gpu::Gpu& gpu) {
    // CUDA refuses a process its own handles.
    if (export_.process == name_of_this_process())
        return reinterpret_cast<std::byte*>(export_.address);
    gpu::Handle handle{};
    if (export_.handle.size() != handle.size()) return nullptr;
    std::memcpy(handle.data(), export_.handle.data(), handle.size());
    const std::scoped_lock lock(mutex_);
    gpu::Memory& mapped = by_gpu_[gpu.number()];
    if (!mapped) mapped = gpu.try_map(handle);
    return mapped ? mapped.get() + export_.offset : nullptr;
}

GpuMapping::Outcome GpuMapping::copy(Staging& ours, bool write, std::span<const Piece> pieces) {
    if (!gate_.try_enter()) return Outcome::shut_out;
    Outcome outcome = Outcome::refused;
    try {
        if (std::byte* const start = start_on(ours.gpu())) {
            ours.copy_between_gpus(start, write, pieces);
            outcome = Outcome::done;
        }
    } catch (const Error&) {  // NOLINT(*-empty-catch): the slower way reports a GPU that has failed
    }
    gate_.leave();
    return outcome;
}

}  // namespace farside
