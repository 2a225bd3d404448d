#include "nvshmem/direct/direct_path.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "nvshmem/agreement.hpp"
#include "nvshmem/modules.hpp"

namespace farside::nvshmem {
namespace {

using kernel::ChunkKeys;
using kernel::Direct;

static_assert(Direct::page_bytes == gpu::large_page);

struct QueueName {
    std::size_t size = 0;
    std::array<std::byte, 64> bytes{};
};

}  // namespace

std::unique_ptr<DirectPath> DirectPath::try_open(job::Job& job, const Heap& heap,
                                                 const RemoteHeaps& remote_heaps,
                                                 const Settings& settings) {
    if (job.world().holds_for_all(!settings.gda)) return nullptr;
    std::unique_ptr<DirectPath> path(new DirectPath(job, heap, remote_heaps));
    if (const std::string failure = path->open(settings); !failure.empty()) {
        if (job.pe() == 0)
            log("warning: all kernels use the proxy, and none drives a NIC itself: {}", failure);
        return nullptr;
    }
    for (const Chunk& chunk : heap.chunks()) path->add(chunk);
    return path;
}

std::string DirectPath::open(const Settings& settings) {
    job::Team& world = job_.world();
    std::string failure = attempt_together(world, [&] { choose_nics(settings); });
    if (!failure.empty()) return failure;
    world.exchange(rails_.size());
    for (int pe = 0; pe < world.size(); ++pe)
        rails_.resize(std::min(rails_.size(), world.value_of<std::size_t>(pe)));

    std::vector<QueueName> ours(rails_.size());
    failure = attempt_together(world, [&] {
        std::vector<Domain*> nics;
        nics.reserve(rails_.size());
        for (const std::size_t rail : rails_)
            nics.push_back(remote_heaps_.engine().rails()[rail].get());
        queues_ =
            std::make_unique<Queues>(nics, heap_.gpu(), settings.gda_entries, settings.timeout);
        for (std::size_t nic = 0; nic < ours.size(); ++nic) {
            const Blob name = (*queues_)[nic].name();
            ours[nic].size = std::min(name.size(), ours[nic].bytes.size());
            std::copy_n(name.begin(), ours[nic].size, ours[nic].bytes.begin());
        }
    });
    std::vector<kernel::Route> routes(static_cast<std::size_t>(world.size()) * Direct::most_nics);
    for (std::size_t nic = 0; nic < ours.size() && failure.empty(); ++nic) {
        world.exchange(ours[nic]);
        failure = attempt_together(world, [&] {
            for (int pe = 0; pe < world.size(); ++pe) {
                const auto name = world.value_of<QueueName>(pe);
                const auto [handle, pair, key] =
                    (*queues_)[nic].route_to(ByteView(name.bytes).first(name.size));
                routes[(static_cast<std::size_t>(pe) * Direct::most_nics) + nic] = {handle, pair,
                                                                                    key};
            }
        });
    }
    return failure.empty() ? attempt_together(world, [&] { publish(routes); }) : failure;
}

// Those of the heap's that are nearest to the GPU.
void DirectPath::choose_nics(const Settings& settings) {
    if (!settings.gda) throw Error("FARSIDE_GDA is not set; give all PEs the same");
    if (Modules::all().oldest_version() == 1)
        throw Error("some kernels were compiled with older headers; compile them again");
    // Its kernels could see a flag before the data that a NIC wrote earlier.
    if (heap_.gpu().needs_flush())
        throw Error("the GPU keeps no order among a NIC's writes; that needs a newer one");
    const RailList rails = remote_heaps_.engine().rails();
    if (const std::string_view why = objection_to_gda(rails); !why.empty())
        throw Error("{}; see `farside info`", why);
    const LocalRegion& region = remote_heaps_.region_of(heap_.chunks().front());
    for (std::size_t rail = 0; rail < rails.size() && region.registration; ++rail) {
        if (rails[rail]->info().lends_queues && region.registration->on(rail))
            rails_.push_back(rail);
    }
    if (rails_.empty()) throw Error("no NIC has registered the GPU's memory");
    const auto latency = [&](std::size_t rail) { return region.distances[rail].latency_ns; };
    const std::uint32_t least = latency(std::ranges::min(rails_, {}, latency));
    std::erase_if(rails_, [&](std::size_t rail) { return latency(rail) != least; });
    rails_.resize(std::min<std::size_t>(rails_.size(), Direct::most_nics));
}

template <typename T>
void DirectPath::upload(const gpu::Memory& table, std::size_t index,
                        std::span<const T> values) const {
    const gpu::Gpu::Current current(heap_.gpu());
    copies_.copy(table.get() + (index * sizeof(T)), values.data(), values.size_bytes());
    copies_.finish();
}

void DirectPath::publish(std::span<const kernel::Route> routes) {
    const gpu::Gpu& gpu = heap_.gpu();
    const std::vector<std::uint16_t> none(heap_.span() / Direct::page_bytes);
    chunk_by_page_ = gpu.allocate(std::span(none).size_bytes());
    upload(chunk_by_page_, 0, std::span(none));
    keys_ = gpu.allocate(Heap::most_chunks * static_cast<std::size_t>(job_.pes() + 1) *
                         sizeof(ChunkKeys));
    routes_ = gpu.allocate(routes.size_bytes());
    upload(routes_, 0, routes);
    const Direct state{queues_->on_gpu(),
                       static_cast<std::uint32_t>(queues_->size()),
                       heap_.span(),
                       reinterpret_cast<std::uint16_t*>(chunk_by_page_.get()),
                       reinterpret_cast<ChunkKeys*>(keys_.get()),
                       reinterpret_cast<kernel::Route*>(routes_.get()),
                       queues_->landings(),
                       0};
    state_ = gpu.allocate(sizeof state);
    upload(state_, 0, std::span(&state, 1));
}

void DirectPath::add(const Chunk& chunk) {
    job::Team& world = job_.world();
    Registered made{1, {}};
    while (
        std::ranges::any_of(chunks_, [&](auto& each) { return each.second.number == made.number; }))
        ++made.number;
    // The engine withdraws its own keys when one of its writes fails, so kernels get others.
    const std::string failure = attempt_together(world, [&] {
        const LocalRegion& region = remote_heaps_.region_of(chunk);
        if (!region.registration) throw Error("no NIC has registered it");
        for (const std::size_t rail : rails_)
            made.by_nic.push_back(region.registration->register_again(rail));
    });
    if (!failure.empty()) {
        if (job_.pe() == 0)
            log("warning: the proxy serves {} of the heap: {}", format_bytes(chunk.range.size()),
                failure);
        return;
    }
    ChunkKeys remote{made.by_nic[0]->base - chunk.offset, {}};
    ChunkKeys local = remote;
    for (std::size_t nic = 0; nic < rails_.size(); ++nic) {
        remote.by_nic[nic] = static_cast<std::uint32_t>(made.by_nic[nic]->key);
        local.by_nic[nic] = made.by_nic[nic]->local_key;
    }
    world.exchange(remote);
    std::vector<ChunkKeys> all(static_cast<std::size_t>(world.size()) + 1, local);
    for (int pe = 0; pe < world.size(); ++pe)
        all[static_cast<std::size_t>(pe)] = world.value_of<ChunkKeys>(pe);
    upload<ChunkKeys>(keys_, (made.number - 1U) * all.size(), all);
    number_pages(chunk, made.number);
    chunks_.emplace(chunk.offset, std::move(made));
}

void DirectPath::remove(const Chunk& chunk) {
    number_pages(chunk, 0);
    chunks_.erase(chunk.offset);
}

void DirectPath::number_pages(const Chunk& chunk, std::uint16_t number) const {
    upload<std::uint16_t>(chunk_by_page_, chunk.offset / Direct::page_bytes,
                          std::vector(chunk.range.size() / Direct::page_bytes, number));
}

void DirectPath::drain() const {
    for (std::size_t index = 0; index < queues_->size(); ++index) {
        const std::uint64_t end = queues_->rung(index);
        job_.waiter().wait([&] { return queues_->completed(index) >= end; },
                           [](int /*pe*/) { return false; });
    }
}

}  // namespace farside::nvshmem
