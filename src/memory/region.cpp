#include "memory/region.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/memory/memory_file.hpp"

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

std::unique_ptr<LocalRegion> Registrar::start(os::Bytes range, const RegionOptions& options) const {
    check_arguments(range, options);
    auto region = std::make_unique<LocalRegion>();
    region->range = range;
    region->distances = distances_.from(range, options);
    return region;
}

std::unique_ptr<LocalRegion> Registrar::register_memory(os::Bytes range,
                                                        const RegionOptions& options) {
    auto region = start(range, options);
    if (!range.empty())
        region->registration = cache_.for_region(range, options, nics_for(*region, options));
    return finish(std::move(region), options);
}

std::unique_ptr<LocalRegion> Registrar::register_lasting(os::Bytes range,
                                                         const RegionOptions& options,
                                                         const RailSet& nics) {
    auto region = start(range, options);
    if (!range.empty()) {
        region->registration = cache_.for_lasting_region(
            range, options, distances_.nics_for(region->distances, options, nics));
    }
    return finish(std::move(region), options);
}

std::unique_ptr<LocalRegion> Registrar::register_staged(os::Bytes range,
                                                        const RegionOptions& options) {
    auto region = start(range, options);
    region->staging = &Staging::of(options.device);
    if (range.empty()) return finish(std::move(region), options);
    if (gpu::gpu_of(range.data()) != options.device ||
        gpu::gpu_of(&range.back()) != options.device) {
        throw Error("{} bytes at {} are not all on GPU {}; check the address, size and device",
                    range.size(), fmt::ptr(range.data()), options.device);
    }
    const gpu::Gpu& gpu = region->staging->gpu();
    gpu.prepare_for_nics(range);
    region->window = region->staging->open_window(range);
    // CUDA has no mapping with fewer rights.
    if (options.rights == Rights::read_write) region->gpu_export = GpuExport::of(gpu, range);
    try_to_register_on_gpu(*region, options);
    return finish(std::move(region), options);
}

void Registrar::try_to_register_on_gpu(LocalRegion& region, const RegionOptions& options) {
    std::string cause = "libfabric offers none for it";
    const auto attempt = [&](const RegionOptions& how) {
        if (region.registration || nics_for(region, how).none()) return;
        try {
            region.registration = cache_.for_region(region.range, how, nics_for(region, how));
        } catch (const Error& error) {
            cause = error.what();
        }
    };
    // A dma-buf needs no kernel module of NVIDIA's beside the NIC's driver, so it comes first.
    if (!options.dma_buf &&
        std::ranges::any_of(rails_, [](const auto& rail) { return rail->info().takes_dma_buf; })) {
        const os::Bytes pages = os::pages_around(region.range);
        if (const os::Fd file = region.staging->gpu().try_export_dma_buf(pages)) {
            RegionOptions exported = options;
            exported.dma_buf = {file.get(), os::start_of(region.range) - os::start_of(pages)};
            attempt(exported);
        }
    }
    attempt(options);
    if (region.registration ||
        std::ranges::none_of(rails_, [](const auto& rail) { return rail->info().pins; }))
        return;
    fallbacks_.warn(
        Fallbacks::gpu_memory_is_copied,
        "GPU memory is copied through the host, which is slower than RDMA: {}. Use a "
        "libfabric built with CUDA, and NVIDIA's open driver or its module nvidia-peermem",
        cause);
}

std::unique_ptr<LocalRegion> Registrar::allocate(std::size_t size, Rights rights) {
    check_arguments(os::between(1, 1 + size), {rights});
    if (size == 0) return leave_unregistered({}, rights);
    const std::size_t whole_pages = align_up(size, os::page_size());
    const os::MemoryFile file("farside-region", whole_pages);
    os::Mapping pages = os::Mapping::of_file(file.fd(), 0, whole_pages);
    auto region = start(pages.range().first(size), {rights});
    region->pages = std::move(pages);
    // No mapping allows writes without reads.
    if (allows(rights, Rights::read))
        region->file = reopen(file.fd(), allows(rights, Rights::write));
    region->registration = cache_.for_own_memory(region->range, rights, nics_for(*region, {}));
    region->keeps_pages = true;
    return finish(std::move(region), {rights});
}

std::unique_ptr<LocalRegion> Registrar::register_own(os::Bytes range) {
    auto region = start(range, {});
    region->registration = cache_.for_own_memory(range, Rights::read_write, nics_for(*region, {}));
    region->keeps_pages = true;
    return finish(std::move(region), {});
}

std::unique_ptr<LocalRegion> Registrar::leave_unregistered(os::Bytes range, Rights rights) {
    return finish(start(range, {rights}), {rights});
}

std::unique_ptr<LocalRegion> Registrar::finish(std::unique_ptr<LocalRegion> region,
                                               const RegionOptions& options) const {
    const os::Bytes range = region->range;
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
