#include "shmem/window.hpp"

#include <dlfcn.h>
#include <farside/shmem/window.h>

#include <algorithm>
#include <memory>
#include <string>

#include "os/program_image.hpp"

farside_shmem_window farside_shmem_window_v1;

namespace farside::shmem {
namespace {

using job::SymmetricMemory;

bool profiler_present() {
    static const char in_this_library = 0;
    const std::vector<const char*> names = os::symbols_defined_before(&in_this_library, "shmem_");
    Dl_info self{};
    if (names.empty() || ::dladdr(&in_this_library, &self) == 0) return false;
    // Programs do give their own functions that prefix. Ours are those with a pshmem_ twin.
    const std::unique_ptr<void, int (*)(void*)> library(
        ::dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), ::dlclose);
    return std::ranges::any_of(names, [&](const char* name) {
        return ::dlsym(library.get(), (std::string("p") + name).c_str()) != nullptr;
    });
}

farside_shmem_range range_of(const SymmetricMemory::Segment& segment) {
    return {reinterpret_cast<std::uintptr_t>(segment.start), segment.size.load(),
            reinterpret_cast<char* const*>(segment.views.data())};
}

}  // namespace

void open_window(const job::Job& job) {
    if (profiler_present()) return;
    const auto segments = job.memory().segments();
    farside_shmem_window& window = farside_shmem_window_v1;
    window.heap = range_of(segments[SymmetricMemory::heap_segment]);
    // Executables with several writable segments are rare. The library serves the rest.
    const auto& globals = segments[SymmetricMemory::first_globals_segment];
    if (globals.writable) window.globals = range_of(globals);
    window.pes = static_cast<unsigned>(job.pes());
    window.barriers_suffice = 1;
}

void update_window_heap(const job::Job& job) {
    std::atomic_ref(farside_shmem_window_v1.heap.size)
        .store(job.memory().segments()[SymmetricMemory::heap_segment].size.load());
}

void close_window() { farside_shmem_window_v1 = {}; }

bool window_is_open() { return farside_shmem_window_v1.pes != 0; }

}  // namespace farside::shmem
