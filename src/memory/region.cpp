#include "memory/region.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/memory_file.hpp"

namespace farside {
namespace {

void check_arguments(os::Bytes range, const RegionOptions& options) {
    if (range.size() > PTRDIFF_MAX || os::end_of(range) < os::start_of(range)) {
        throw Error("a region cannot have {} bytes; is the size negative?", range.size());
    }
    if (options.rights > Rights::read_write || options.type > MemoryType::cuda ||
        options.device < 0 || (options.dma_buf && options.dma_buf->fd < 0)) {
        throw Error("the region's rights, type, device or dma-buf is invalid");
    }
    if (range.data() == nullptr && !range.empty() && !options.dma_buf) {
        throw Error("the region's address is null; only a dma-buf needs none");
    }
}

// A descriptor of its own, so that a peer cannot map it for writing without the right.
os::Fd reopen(int fd, bool writable) {
    return os::Fd::adopt(::open(fmt::format("/proc/self/fd/{}", fd).c_str(),
                                (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC),
                         "share memory");
}

}  // namespace

std::vector<Key::OnRail> LocalRegion::current_rails() const {
    std::vector<Key::OnRail> rails;
    for (std::size_t i = 0; registration && i < distances.size(); ++i) {
        const std::shared_ptr<RailMemory> memory = registration->on(i);
        if (!memory) continue;
        const std::uint64_t lead = os::start_of(range) - os::start_of(registration->range());
        rails.push_back(
            {static_cast<std::uint8_t>(i), memory->key, memory->base + lead, distances[i]});
    }
    return rails;
}

std::unique_ptr<LocalRegion> Registrar::register_memory(os::Bytes range,
                                                        const RegionOptions& options) {
    check_arguments(range, options);
    auto region = std::make_unique<LocalRegion>();
    if (!range.empty()) region->registration = cache_.for_region(range, options);
    return finish(std::move(region), range, options);
}

std::unique_ptr<LocalRegion> Registrar::register_lasting(os::Bytes range,
                                                         const RegionOptions& options) {
    check_arguments(range, options);
    auto region = std::make_unique<LocalRegion>();
    if (!range.empty()) region->registration = cache_.for_lasting_region(range, options);
    return finish(std::move(region), range, options);
}

std::unique_ptr<LocalRegion> Registrar::register_staged(os::Bytes range,
                                                        const RegionOptions& options) {
    check_arguments(range, options);
    auto region = std::make_unique<LocalRegion>();
    region->staging = &Staging::of(options.device);
    if (range.empty()) return finish(std::move(region), range, options);
    if (os::cuda::gpu_of(range.data()) != options.device ||
        os::cuda::gpu_of(&range.back()) != options.device) {
        throw Error("{} bytes at {} are not all on GPU {}; check the address, size and device",
                    range.size(), fmt::ptr(range.data()), options.device);
    }
    const os::cuda::Gpu& gpu = region->staging->gpu();
    gpu.prepare_for_nics(range);
    region->window = region->staging->open_window(range);
    // CUDA has no mapping with fewer rights.
    if (options.rights == Rights::read_write) region->gpu_export = GpuExport::of(gpu, range);
    // A dma-buf needs no kernel module of NVIDIA's beside the NIC's driver, so it comes first.
    if (!options.dma_buf &&
        std::ranges::any_of(rails_, [](const auto& rail) { return rail->info().takes_dma_buf; })) {
        const os::Bytes pages = os::pages_around(range);
        if (const os::Fd file = gpu.try_export_dma_buf(pages)) {
            RegionOptions exported = options;
            exported.dma_buf = {file.get(), os::start_of(range) - os::start_of(pages)};
            region->registration = try_to_register(range, exported);
        }
    }
    if (!region->registration) region->registration = try_to_register(range, options);
    return finish(std::move(region), range, options);
}

std::shared_ptr<Registration> Registrar::try_to_register(os::Bytes range,
                                                         const RegionOptions& options) {
    try {
        return cache_.for_region(range, options);
    } catch (const Error&) {
        return nullptr;
    }
}

std::unique_ptr<LocalRegion> Registrar::allocate(std::size_t size, Rights rights) {
    check_arguments(os::between(1, 1 + size), {rights});
    if (size == 0) return leave_unregistered({}, rights);
    const std::size_t whole_pages = align_up(size, os::page_size());
    const os::MemoryFile file("farside-region", whole_pages);
    auto region = std::make_unique<LocalRegion>();
    region->pages = os::Mapping::of_file(file.fd(), 0, whole_pages);
    // No mapping allows writes without reads.
    if (allows(rights, Rights::read))
        region->file = reopen(file.fd(), allows(rights, Rights::write));
    const os::Bytes range = region->pages.range().first(size);
    region->registration = cache_.for_own_memory(range, rights);
    region->keeps_pages = true;
    return finish(std::move(region), range, {rights});
}

std::unique_ptr<LocalRegion> Registrar::register_own(os::Bytes range) {
    auto region = std::make_unique<LocalRegion>();
    region->registration = cache_.for_own_memory(range, Rights::read_write);
    region->keeps_pages = true;
    return finish(std::move(region), range, {});
}

std::unique_ptr<LocalRegion> Registrar::leave_unregistered(os::Bytes range, Rights rights) {
    return finish(std::make_unique<LocalRegion>(), range, {rights});
}

std::unique_ptr<LocalRegion> Registrar::finish(std::unique_ptr<LocalRegion> region, os::Bytes range,
                                               const RegionOptions& options) const {
    region->range = range;
    region->distances = distances_.from(range, options);
    Key& key = region->key;
    key.engine = engine_;
    key.region = new_id_();
    key.size = range.size();
    key.type = options.type;
    key.rights = options.rights;
    key.backing = region->file ? Backing::mappable : Backing::process;
    if (options.type != MemoryType::host || options.dma_buf) key.backing = Backing::device;
    if (region->staging != nullptr) key.backing = Backing::staged;
    key.misalignment = os::start_of(range) % sizeof(std::uint64_t);

    key.rails = region->current_rails();
    region->packed_key = key.pack();
    return region;
}

}  // namespace farside
