#include "cuda/modules.hpp"

#include <utility>

#include "base/error.hpp"

namespace farside::nvshmem {
namespace {

void expect_our_version(int version) {
    if (version == kernel::version) return;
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
    modules_.push_back({version, upload, true});
    any_is_new_ = true;
}

void Modules::remove(farside_nvshmem_upload upload) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(modules_, [&](const Module& module) { return module.upload == upload; });
}

void Modules::check_versions() {
    const std::scoped_lock lock(mutex_);
    for (const Module& module : modules_) expect_our_version(module.version);
}

void Modules::inform(const kernel::State& state, bool only_new) {
    const std::scoped_lock lock(mutex_);
    for (Module& module : modules_) {
        expect_our_version(module.version);
        if (!std::exchange(module.is_new, false) && only_new) continue;
        if (const char* const reason = module.upload(&state)) {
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
    for (const Module& module : modules_) {
        if (module.version == kernel::version) module.upload(&none);
    }
}

}  // namespace farside::nvshmem
