#include "nvshmem/heap.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "nvshmem/agreement.hpp"

namespace farside::nvshmem {
namespace {

using gpu::large_page;
using gpu::Pages;

constexpr std::size_t usual_alignment = 256;  // as cudaMalloc gives

// Twice a GPU's memory, so that holes between chunks seldom matter.
std::size_t agreed_capacity(job::Team& world, const gpu::Gpu& gpu) {
    world.exchange(gpu.total_memory());
    std::size_t least = SIZE_MAX;
    for (int pe = 0; pe < world.size(); ++pe)
        least = std::min(least, world.value_of<std::size_t>(pe));
    return align_up(2 * least, large_page);
}

std::size_t agreed_initial_size(job::Team& world, const Settings& settings) {
    world.exchange(settings.gpu_heap_size.value_or(0));
    for (int pe = 1; pe < world.size(); ++pe) {
        if (world.value_of<std::size_t>(pe) == world.value_of<std::size_t>(0)) continue;
        throw Error("NVSHMEM_SYMMETRIC_SIZE is {} on PE 0, but {} on PE {}; give all the same",
                    format_bytes(world.value_of<std::size_t>(0)),
                    format_bytes(world.value_of<std::size_t>(pe)), pe);
    }
    return settings.gpu_heap_size.value_or(0);
}

// Collective. Throws the failure of the lowest PE that has one.
void throw_if_any(job::Team& world, const std::string& failure) {
    if (const std::string first = first_failure(world, failure); !first.empty())
        throw HeapCannotGrow(Fault::no_resources, "{}", first);
}

}  // namespace

Heap::Heap(job::Job& job, const std::vector<int>& neighbours, int gpu, const Settings& settings)
    : staging_(Staging::of(gpu)),
      pe_(job.pe()),
      neighbours_(neighbours.size()),
      shares_(job.world().holds_for_all(!settings.network_only) && neighbours.size() > 1),
      capacity_(agreed_capacity(job.world(), staging_.gpu())),
      heaps_(static_cast<std::size_t>(job.pes())),
      vacant_(capacity_),
      table_(span()) {
    heaps_[static_cast<std::size_t>(pe_)] =
        addresses_.emplace_back(gpu::reserve_addresses(staging_.gpu(), span())).get();
    Chunk first = new_chunk(Chunk::Use::reserved, capacity_, reserved_bytes);
    const Pages pages = Pages::create(staging_.gpu(), reserved_bytes);
    first.mappings.push_back(pages.map(first.range));
    zero(first.range);
    meet_neighbours(job, neighbours, pages, first);
    keep(std::move(first));

    const ByteView heaps = std::as_bytes(std::span(heaps_));
    const ByteView numbers = std::as_bytes(std::span(neighbours));
    tables_ = staging_.gpu().allocate(heaps.size() + numbers.size() +
                                      (kernel::Reserved::most_teams * heaps_.size() * sizeof(int)));
    staging_.write(tables_.get(), heaps.data(), heaps.size());
    staging_.write(tables_.get() + heaps.size(), numbers.data(), numbers.size());

    const std::size_t initial = agreed_initial_size(job.world(), settings);
    try {
        if (initial != 0) add_chunk(job, Chunk::Use::initial, initial);
    } catch (const HeapCannotGrow& error) {
        throw Error(error.fault(), "{}; lower NVSHMEM_SYMMETRIC_SIZE", error.what());
    }
}

// The first chunk decides which neighbours are mapped.
void Heap::meet_neighbours(job::Job& job, const std::vector<int>& neighbours, const Pages& pages,
                           Chunk& first) {
    for (const int other : neighbours) {
        if (shares_ && other != pe_)
            heaps_[static_cast<std::size_t>(other)] =
                addresses_.emplace_back(gpu::reserve_addresses(gpu(), span())).get();
    }
    std::string warning;
    map_neighbours(job, pages, first, [&](int other, const Error& why) {
        if (other == pe_) {
            warning = fmt::format("its neighbours cannot map its heap: {}", why.what());
            return;
        }
        heaps_[static_cast<std::size_t>(other)] = nullptr;
        if (warning.empty())
            warning = fmt::format("it cannot map PE {}'s heap: {}", other, why.what());
    });

    struct Offer {
        bool warns;
        std::array<char, 32> pci_address;
    };
    Offer mine{!warning.empty(), {}};
    gpu::pci_address_of(gpu().number()).copy(mine.pci_address.data(), mine.pci_address.size() - 1);
    job::Team& host = job.named_teams().get(neighbours);
    host.exchange(mine);
    bool maps_all = true;
    bool native = std::ssize(neighbours) == job.pes();
    for (int rank = 0; rank < host.size(); ++rank) {
        if (rank == host.rank()) continue;
        const auto theirs = host.value_of<Offer>(rank);
        if (theirs.warns && rank < host.rank()) warning.clear();
        maps_all = maps_all && heaps_[static_cast<std::size_t>(host.pes().at(rank))] != nullptr;
        native = native && maps_all && gpu().shares_atomics_with(theirs.pci_address.data());
    }
    if (!warning.empty())
        log("warning: PE {}: {}; the proxy takes over, which is slower", pe_, warning);
    maps_neighbours_ = host.holds_for_all(maps_all);
    native_atomics_ = job.world().holds_for_all(native);
}

// Collective over the neighbours. A failure to share our own pages is given with our own number.
void Heap::map_neighbours(job::Job& job, const Pages& pages, Chunk& chunk, const Failed& failed) {
    if (!shares_) return;
    os::Fd file;
    try {
        file = pages.share();
    } catch (const Error& error) {
        if (chunk.use == Chunk::Use::reserved || maps_neighbours_) failed(pe_, error);
        // The neighbours wait for a file all the same, and CUDA will refuse this one.
        file = os::Fd::adopt(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
    }
    job.exchange_files(file.get(), [&](int other, int theirs) {
        std::byte* const heap = heaps_[static_cast<std::size_t>(other)];
        try {
            if (heap != nullptr)
                chunk.mappings.push_back(
                    Pages::receive(gpu(), theirs).map({heap + chunk.offset, chunk.range.size()}));
        } catch (const Error& error) {
            failed(other, error);
        }
    });
}

Chunk Heap::new_chunk(Chunk::Use use, std::size_t offset, std::size_t bytes) const {
    const bool has_blocks = use == Chunk::Use::initial || use == Chunk::Use::grown;
    const os::Bytes range(start() + offset, bytes);
    return {use, offset, range, range, RangeAllocator(has_blocks ? bytes : 0), {}};
}

const Chunk& Heap::add_chunk(job::Job& job, Chunk::Use use, std::size_t bytes, void* buffer) {
    if (chunks_.size() == most_chunks)
        throw HeapCannotGrow(Fault::no_resources,
                             "the heap has {} pieces, which is its limit; register fewer buffers",
                             most_chunks);
    const std::size_t rounded = align_up(std::min(bytes, span()), large_page);
    const std::optional<std::size_t> offset = vacant_.allocate(rounded, large_page);
    if (!offset)
        throw HeapCannotGrow(Fault::no_resources,
                             "the heap cannot grow by {}: the GPU would be out of memory",
                             format_bytes(bytes));
    try {
        Chunk chunk = new_chunk(use, *offset, rounded);
        if (buffer != nullptr) chunk.for_nics = {static_cast<std::byte*>(buffer), rounded};
        std::string failure;
        std::unique_ptr<const Pages> pages;
        try {
            // NOLINTNEXTLINE(*-make-unique): they cannot be moved
            pages.reset(new Pages(buffer != nullptr ? Pages::behind(gpu(), buffer)
                                                    : Pages::create(gpu(), rounded)));
            chunk.mappings.push_back(pages->map(chunk.range));
        } catch (const Error& error) {
            failure = error.what();
        }
        throw_if_any(job.world(), failure);
        map_neighbours(job, *pages, chunk,
                       [&](int /*pe*/, const Error& why) { failure = why.what(); });
        throw_if_any(job.world(), failure);
        return keep(std::move(chunk));
    } catch (const Error&) {
        vacant_.free(*offset);
        throw;
    }
}

const Chunk& Heap::keep(Chunk chunk) {
    Chunk& kept = chunks_.emplace_back(std::move(chunk));
    table_.set(kept, &kept);
    return kept;
}

void Heap::remove_chunk(const Chunk& chunk) {
    table_.set(chunk, nullptr);
    vacant_.free(chunk.offset);
    chunks_.erase(std::ranges::find(chunks_, chunk.offset, &Chunk::offset));
}

kernel::State Heap::state() const {
    auto* const heaps = reinterpret_cast<char**>(tables_.get());
    return {pe_,
            static_cast<int>(heaps_.size()),
            std::ranges::count(heaps_, nullptr) == 0,
            native_atomics_,
            reinterpret_cast<char*>(start()),
            capacity_,
            heaps,
            reinterpret_cast<const int*>(heaps + heaps_.size()),
            &reserved(),
            nullptr,
            nullptr,
            nullptr};
}

int Heap::list_for_kernels(std::size_t team, std::span<const int> pes) const {
    const std::size_t first = neighbours_ + (team * heaps_.size());
    staging_.write(tables_.get() + (heaps_.size() * sizeof(std::byte*)) + (first * sizeof(int)),
                   pes.data(), pes.size_bytes());
    return static_cast<int>(first);
}

void* Heap::allocate(std::size_t bytes, std::size_t alignment) {
    if (!std::has_single_bit(alignment) || alignment > large_page)
        throw Error("alignment {} is invalid; use a power of two up to {}", alignment, large_page);
    for (Chunk& chunk : chunks_) {
        if (bytes > chunk.blocks.capacity()) continue;
        if (const auto offset = chunk.blocks.allocate(bytes, std::max(alignment, usual_alignment)))
            return chunk.range.data() + *offset;
    }
    return nullptr;
}

void Heap::free(void* block) {
    Chunk* const chunk = table_.find(offset_of(block));
    if (chunk == nullptr || !chunk->blocks.size_of(offset_of(block) - chunk->offset))
        throw Error("no block of the heap starts at {}; has it been freed already?",
                    fmt::ptr(block));
    chunk->blocks.free(offset_of(block) - chunk->offset);
}

void Heap::zero(os::Bytes range) const {
    const gpu::CopyQueue queue(gpu());
    const gpu::Gpu::Current current(gpu());
    queue.zero(range);
    queue.finish();
}

std::size_t Heap::offset_of(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start());
}

bool Heap::contains(const void* address, std::size_t bytes) const {
    const Chunk* const chunk = chunk_at(address);
    return chunk != nullptr && chunk->use != Chunk::Use::reserved &&
           bytes <= chunk->offset + chunk->range.size() - offset_of(address);
}

Place Heap::locate(const void* address, std::size_t bytes, int pe) const {
    if (pe < 0 || pe >= std::ssize(heaps_)) refuse_pe(pe);
    if (bytes != 0 && !contains(address, bytes)) refuse_range(address, bytes);
    return place_of(bytes == 0 ? start() : address, pe);
}

Place Heap::place_of(const void* address, int pe) const {
    std::byte* const heap = heaps_[static_cast<std::size_t>(pe)];
    return {heap == nullptr ? nullptr : heap + offset_of(address), pe, offset_of(address)};
}

void Heap::refuse_pe(int pe) const {
    throw Error("there is no PE {}; this job has PEs 0 to {}", pe, heaps_.size() - 1);
}

void Heap::refuse_range(const void* address, std::size_t bytes) {
    throw Error(
        "{} bytes at {} are not within the symmetric heap; check the count, and use nvshmem_malloc",
        bytes, fmt::ptr(address));
}

}  // namespace farside::nvshmem
