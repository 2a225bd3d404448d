#include "cuda/heap.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace farside::nvshmem {
namespace {

constexpr std::size_t usual_size = GiB;
constexpr std::size_t usual_alignment = 256;  // as cudaMalloc gives
// A GPU's large page, so that the whole can be exported and pinned.
constexpr std::size_t gpu_page = 2 * MiB;

std::size_t agreed_size(job::Team& world, const Settings& settings) {
    const std::size_t size = settings.gpu_heap_size.value_or(usual_size);
    world.exchange(size);
    for (int pe = 1; pe < world.size(); ++pe) {
        if (world.value_of<std::size_t>(pe) == world.value_of<std::size_t>(0)) continue;
        throw Error("NVSHMEM_SYMMETRIC_SIZE is {} on PE 0, but {} on PE {}; give all the same",
                    format_bytes(world.value_of<std::size_t>(0)),
                    format_bytes(world.value_of<std::size_t>(pe)), pe);
    }
    const std::size_t total = std::min(size, SIZE_MAX / 2) + sizeof(kernel::Reserved);
    return align_up(total, gpu_page) - sizeof(kernel::Reserved);
}

os::cuda::Memory allocate_heap(const os::cuda::Gpu& gpu, std::size_t bytes) {
    try {
        return gpu.allocate(bytes);
    } catch (const Error& error) {
        throw Error(error.fault(), "{}; lower NVSHMEM_SYMMETRIC_SIZE", error.what());
    }
}

}  // namespace

Heap::Heap(job::Job& job, const std::vector<int>& neighbours, int gpu, const Settings& settings)
    : staging_(Staging::of(gpu)),
      pe_(job.pe()),
      size_(agreed_size(job.world(), settings)),
      memory_(allocate_heap(staging_.gpu(), size_ + sizeof(kernel::Reserved))),
      ranges_(align_down(size_, usual_alignment)),
      heaps_(static_cast<std::size_t>(job.pes())) {
    staging_.gpu().prepare_for_nics(whole());
    zero(whole().subspan(size_));
    heaps_[static_cast<std::size_t>(pe_)] = memory_.get();
    map_neighbours(job, neighbours, job.world().holds_for_all(!settings.network_only));

    const ByteView heaps = std::as_bytes(std::span(heaps_));
    const ByteView numbers = std::as_bytes(std::span(neighbours));
    tables_ = staging_.gpu().allocate(heaps.size() + numbers.size());
    staging_.write(tables_.get(), heaps.data(), heaps.size());
    staging_.write(tables_.get() + heaps.size(), numbers.data(), numbers.size());
}

void Heap::map_neighbours(job::Job& job, const std::vector<int>& neighbours, bool allowed) {
    struct Offer {
        os::cuda::Handle handle{};
        std::array<char, 32> pci_address{};
    };
    Offer mine;
    if (allowed && neighbours.size() > 1) mine.handle = gpu().share(memory_);
    os::cuda::pci_address_of(gpu().number())
        .copy(mine.pci_address.data(), mine.pci_address.size() - 1);
    job::Team& host = job.named_teams().get(neighbours);
    host.exchange(mine);

    bool maps_all = true;
    bool native = std::ssize(neighbours) == job.pes();
    for (int rank = 0; rank < host.size(); ++rank) {
        if (rank == host.rank()) continue;
        const auto theirs = host.value_of<Offer>(rank);
        const os::cuda::Memory& view =
            views_.emplace_back(allowed ? gpu().try_map(theirs.handle) : nullptr);
        heaps_[static_cast<std::size_t>(host.pes().at(rank))] = view.get();
        maps_all = maps_all && view;
        native = native && view && gpu().shares_atomics_with(theirs.pci_address.data());
    }
    maps_neighbours_ = host.holds_for_all(maps_all);
    native_atomics_ = job.world().holds_for_all(native);
}

kernel::State Heap::state() const {
    auto* const heaps = reinterpret_cast<char**>(tables_.get());
    return {pe_,
            static_cast<int>(heaps_.size()),
            std::ranges::count(heaps_, nullptr) == 0,
            native_atomics_,
            reinterpret_cast<char*>(memory_.get()),
            size_,
            heaps,
            reinterpret_cast<const int*>(heaps + heaps_.size()),
            &reserved(),
            nullptr};
}

void* Heap::allocate(std::size_t bytes, std::size_t alignment) {
    if (!std::has_single_bit(alignment) || alignment > gpu_page)
        throw Error("alignment {} is invalid; use a power of two up to {}", alignment, gpu_page);
    if (os::start_of(whole()) % alignment != 0)
        throw Error("CUDA has not aligned the heap to {} bytes; ask for less", alignment);
    const std::optional<std::size_t> offset =
        bytes > size_ ? std::nullopt
                      : ranges_.allocate(bytes, std::max(alignment, usual_alignment));
    return offset ? memory_.get() + *offset : nullptr;
}

void Heap::free(void* block) {
    if (!ranges_.size_of(offset_of(block)))
        throw Error("no block of the heap starts at {}; has it been freed already?",
                    fmt::ptr(block));
    ranges_.free(offset_of(block));
}

std::string Heap::explain_failure(std::size_t bytes) const {
    return fmt::format(
        "{} do not fit in a heap of {}, of which {} are in use; raise NVSHMEM_SYMMETRIC_SIZE",
        format_bytes(bytes), format_bytes(size_), format_bytes(ranges_.used()));
}

void Heap::zero(os::Bytes range) const {
    const os::cuda::CopyQueue queue(gpu());
    const os::cuda::Gpu::Current current(gpu());
    queue.zero(range);
    queue.finish();
}

std::size_t Heap::offset_of(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - os::start_of(whole());
}

bool Heap::contains(const void* address, std::size_t bytes) const {
    return offset_of(address) < size_ && bytes <= size_ - offset_of(address);
}

Place Heap::locate(const void* address, std::size_t bytes, int pe) const {
    if (pe < 0 || pe >= std::ssize(heaps_)) refuse_pe(pe);
    if (bytes != 0 && !contains(address, bytes)) refuse_range(address, bytes);
    return place_of(bytes == 0 ? memory_.get() : address, pe);
}

Place Heap::place_of(const void* address, int pe) const {
    std::byte* const heap = heaps_[static_cast<std::size_t>(pe)];
    return {heap == nullptr ? nullptr : heap + offset_of(address), pe, offset_of(address)};
}

void Heap::refuse_pe(int pe) const {
    throw Error("there is no PE {}; this job has PEs 0 to {}", pe, heaps_.size() - 1);
}

void Heap::refuse_range(const void* address, std::size_t bytes) const {
    throw Error(
        "{} bytes at {} are not within the symmetric heap, of {} at {}; check the count, and use "
        "nvshmem_malloc",
        bytes, fmt::ptr(address), format_bytes(size_), fmt::ptr(memory_.get()));
}

}  // namespace farside::nvshmem
