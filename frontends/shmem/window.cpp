#include "shmem/window.hpp"

#include <dlfcn.h>
#include <farside/shmem/window.h>

#include <algorithm>
#include <memory>
#include <string>

#include "os/program/program_image.hpp"

namespace farside::shmem {
namespace {

using job::SymmetricMemory;

farside_shmem_window window;
std::size_t pes_shown = 0;
std::size_t heap_bytes_shown = 0;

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

void show(farside_shmem_range& range, const SymmetricMemory::Segment& segment) {
    const auto start = reinterpret_cast<std::uintptr_t>(segment.start);
    range.start = start;
    for (std::size_t pe = 0; pe < pes_shown; ++pe) {
        range.shifts[pe] = reinterpret_cast<std::uintptr_t>(segment.views[pe]) - start;
        range.sizes[pe] = segment.views[pe] == nullptr ? 0 : segment.size.load();
    }
}

}  // namespace

void open_window(const job::Job& job) {
    if (profiler_present()) return;
    pes_shown = std::min(static_cast<unsigned>(job.pes()), FARSIDE_SHMEM_WINDOW_PES - 1);
    update_window_heap(job);
    // Executables with several writable segments are rare. The library serves the rest.
    const auto& globals = job.memory().segments()[SymmetricMemory::first_globals_segment];
    if (globals.writable) show(window.globals, globals);
    window.barriers_suffice = job.networked() ? 0 : 1;
}

// Other threads may be reading. Only the sizes change, and an old one merely sends them to us.
void update_window_heap(const job::Job& job) {
    const auto& heap = job.memory().segments()[SymmetricMemory::heap_segment];
    if (std::exchange(heap_bytes_shown, heap.size.load()) != heap.size.load())
        show(window.heap, heap);
}

void close_window() {
    window.barriers_suffice = 0;
    std::fill_n(window.heap.sizes, pes_shown, 0);
    std::fill_n(window.globals.sizes, pes_shown, 0);
    pes_shown = heap_bytes_shown = 0;
}

bool window_is_open() { return pes_shown != 0; }

}  // namespace farside::shmem

const farside_shmem_window* const farside_shmem_window_v1 = &farside::shmem::window;
