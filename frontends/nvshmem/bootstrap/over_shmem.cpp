#include "nvshmem/bootstrap/over_shmem.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <thread>

#include "base/error.hpp"

namespace farside::nvshmem {
namespace {

template <typename Function>
Function* shmem_routine(const char* name) {
    if (void* const found = ::dlsym(RTLD_DEFAULT, name)) return reinterpret_cast<Function*>(found);
    throw Error("this program has no {}; link it with OpenSHMEM, and call shmem_init first", name);
}

class OverShmem final : public job::Gathering {
  public:
    OverShmem()
        : Gathering(shmem_routine<int()>("shmem_my_pe")(), shmem_routine<int()>("shmem_n_pes")()) {
        if (pes() < 1) throw Error("OpenSHMEM is not running; call shmem_init first");
    }

    // Another thread may not call OpenSHMEM. Its process exits, which launchers take for the same.
    void abort(int status) noexcept override {
        if (std::this_thread::get_id() == thread_) exit_(status);
    }

  private:
    std::vector<Blob> gather(ByteView mine) override {
        const auto count = static_cast<std::size_t>(pes());
        const std::size_t size = mine.size();
        std::vector<std::size_t> sizes(count);
        share(std::as_bytes(std::span(&size, 1)), sizeof size,
              [&](std::size_t pe) { return std::as_writable_bytes(std::span(&sizes[pe], 1)); });
        std::vector<Blob> parts(sizes.begin(), sizes.end());
        share(mine, std::ranges::max(sizes), [&](std::size_t pe) { return std::span(parts[pe]); });
        return parts;
    }

    // Collective. Reads each PE's bytes, of which none has more than `longest`, into place_of(pe).
    template <typename PlaceOf>
    void share(ByteView mine, std::size_t longest, PlaceOf place_of) const {
        auto* const block = static_cast<std::byte*>(allocate_(longest + 1));
        if (block == nullptr)
            throw Error(Fault::no_resources,
                        "OpenSHMEM's heap is full; raise SHMEM_SYMMETRIC_SIZE");
        std::ranges::copy(mine, block);
        barrier_();
        for (int pe = 0; pe < pes(); ++pe) {
            const std::span<std::byte> place = place_of(static_cast<std::size_t>(pe));
            if (!place.empty()) get_(place.data(), block, place.size(), pe);
        }
        free_(block);
    }

    using Get = void(void*, const void*, std::size_t, int);
    void* (*allocate_)(std::size_t) = shmem_routine<void*(std::size_t)>("shmem_malloc");
    void (*free_)(void*) = shmem_routine<void(void*)>("shmem_free");
    Get* get_ = shmem_routine<Get>("shmem_getmem");
    void (*barrier_)() = shmem_routine<void()>("shmem_barrier_all");
    void (*exit_)(int) = shmem_routine<void(int)>("shmem_global_exit");
    std::thread::id thread_ = std::this_thread::get_id();
};

}  // namespace

std::unique_ptr<job::ProcessManager> manage_with_shmem() { return std::make_unique<OverShmem>(); }

}  // namespace farside::nvshmem
