#include "nvshmem/modules.hpp"

#include <utility>

#include "base/error.hpp"

namespace farside::nvshmem {
namespace {

void expect_our_version(int version) {
    if (version <= kernel::version) return;
    throw Error(
        "the program's kernels have version {} of the device interface, but this library has "
        "version {}; rebuild them with its oshnvcc",
        version, kernel::version);
}

}  // namespace

Modules& Modules::all() {
    static auto* const instance = new Modules;
    return *instance;
}

void Modules::add(int version, farside_nvshmem_upload upload) {
    const std::scoped_lock lock(mutex_);
    modules_.push_back({version, upload, true, {}});
    any_is_new_ = true;
}

void Modules::remove(farside_nvshmem_upload upload) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(modules_, [&](const Module& module) { return module.upload == upload; });
}

// Its version shows only in its size.
void Modules::add(os::Bytes state) {
    if (state.size() > sizeof(kernel::State)) expect_our_version(kernel::version + 1);
    const std::scoped_lock lock(mutex_);
    modules_.push_back({kernel::version, nullptr, true, state});
    any_is_new_ = true;
}

bool Modules::remove(const std::byte* state) {
    const std::scoped_lock lock(mutex_);
    return std::erase_if(modules_,
                         [&](const Module& module) { return module.state.data() == state; }) != 0;
}

int Modules::oldest_version() {
    const std::scoped_lock lock(mutex_);
    int oldest = kernel::version;
    for (const Module& module : modules_) {
        expect_our_version(module.version);
        oldest = std::min(oldest, module.version);
    }
    return oldest;
}

void Modules::inform(const kernel::State& state, bool only_new, const gpu::CopyQueue& copies) {
    const std::scoped_lock lock(mutex_);
    for (Module& module : modules_) {
        expect_our_version(module.version);
        if (!std::exchange(module.is_new, false) && only_new) continue;
        if (module.upload == nullptr) {
            copies.copy(module.state.data(), &state, module.state.size());
            copies.finish();
        } else if (const char* const reason = module.upload(&state)) {
            throw Error(Fault::unsupported,
                        "CUDA cannot load the program's kernels: {}; were they and Farside "
                        "compiled for this GPU?",
                        reason);
        }
    }
    any_is_new_ = false;
}

void Modules::withdraw_state() {
    const kernel::State none{};
    const std::scoped_lock lock(mutex_);
    // The program may have unloaded those already.
    std::erase_if(modules_, [](const Module& module) { return module.upload == nullptr; });
    for (const Module& module : modules_) {
        if (module.version <= kernel::version) module.upload(&none);
    }
}

}  // namespace farside::nvshmem
