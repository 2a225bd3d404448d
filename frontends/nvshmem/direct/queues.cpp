#include "nvshmem/direct/queues.hpp"

#include <farside/nvshmem/efa_format.h>

#include <algorithm>
#include <numeric>

namespace farside::nvshmem {
namespace {

namespace nic = kernel::efa;

template <typename Word>
Word read(const Word& word) {
    return std::atomic_ref(const_cast<Word&>(word)).load(std::memory_order_acquire);
}

}  // namespace

Queues::Queues(std::span<Domain* const> nics, const gpu::Gpu& gpu, std::size_t entries,
               Clock::duration timeout)
    : gpu_(gpu), timeout_(timeout), shared_(gpu.allocate_pinned(sizeof(Shared))) {
    new (shared_.get()) Shared();
    for (Domain* const each : nics)
        shared_keys_.push_back(each->register_memory({shared_.get(), sizeof(Shared)}, {}, true));
    std::vector<kernel::Queue> views;
    for (std::size_t index = 0; index < per_nic * nics.size(); ++index) {
        const std::size_t which = index % nics.size();
        kernel::Queue& view = views.emplace_back(open(*nics[which], entries));
        view.nic = static_cast<std::uint32_t>(which);
        view.log = &shared().logs.at(index);
        view.log_key = shared_keys_[which]->local_key;
    }
    on_gpu_ = gpu.allocate(std::span(views).size_bytes());
    const gpu::CopyQueue copies(gpu);
    const gpu::Gpu::Current current(gpu);
    copies.copy(on_gpu_.get(), views.data(), std::span(views).size_bytes());
    copies.finish();
}

kernel::Queue Queues::open(Domain& nic, std::size_t entries) {
    Followed& queue = queues_.emplace_back();
    queue.lent = nic.lend_queue(entries);
    queue.nic = nic.info().address.name;
    const LentQueue::Rings& rings = queue.lent->rings();
    // take_completions() says why it needs twice the completions.
    if (rings.entries.size() != rings.entry_count * sizeof(nic::Entry) || rings.batch == 0 ||
        rings.entry_count > kernel::QueueLog::most_entries ||
        rings.completion_count < 2 * rings.entry_count) {
        throw Error(Fault::unsupported, "the rings of {} have a shape that Farside does not know",
                    queue.nic);
    }
    using Ring = gpu::Gpu::Ring;
    const auto map = [&](os::Bytes range, Ring where = Ring::on_nic) {
        auto [address, mapping] = gpu_.map_ring(range, where);
        queue.mappings.push_back(std::move(mapping));
        return address;
    };
    kernel::Queue view{};
    view.entries = map(rings.entries);
    view.doorbell =
        reinterpret_cast<std::uint32_t*>(map(std::as_writable_bytes(std::span(rings.doorbell, 1))));
    view.completions = reinterpret_cast<char*>(map(rings.completions, Ring::on_host));
    view.size = rings.entry_count;
    view.batch = std::min(rings.batch, rings.entry_count);
    view.completion_count = rings.completion_count;
    view.completion_bytes =
        static_cast<std::uint32_t>(rings.completions.size() / rings.completion_count);
    return view;
}

std::uint64_t Queues::rung(std::size_t index) const { return read(shared().logs[index].rung); }

std::uint64_t Queues::messages() const {
    std::uint64_t sum = 0;
    for (std::size_t index = 0; index < size(); ++index) sum += rung(index);
    return sum;
}

std::uint64_t Queues::doorbells() const {
    std::vector<std::uint64_t> counts(size());
    const gpu::CopyQueue copies(gpu_);
    const gpu::Gpu::Current current(gpu_);
    for (std::size_t index = 0; index < size(); ++index)
        copies.copy(&counts[index], &on_gpu()[index].doorbells, sizeof counts[index]);
    copies.finish();
    return std::reduce(counts.begin(), counts.end());
}

bool Queues::follow(Clock::time_point now) {
    bool is_busy = false;
    for (std::size_t index = 0; index < size(); ++index) {
        Followed& queue = queues_[index];
        const std::uint64_t before = queue.completed;
        if (before >= rung(index)) {
            queue.waiting_since = {};
            continue;
        }
        is_busy = true;
        take_completions(index);
        if (queue.completed != before || queue.waiting_since == Clock::time_point())
            queue.waiting_since = now;
        if (now - queue.waiting_since > timeout_)
            refuse(index, before, "it has not answered within FARSIDE_TIMEOUT");
    }
    return is_busy;
}

// Kernels may be laps ahead of us, and then we go on from where they are. An entry's completion is
// less than a queue's length from it in either direction, and the ring holds both.
void Queues::take_completions(std::size_t index) {
    Followed& queue = queues_[index];
    const LentQueue::Rings& rings = queue.lent->rings();
    const std::uint32_t size = rings.entry_count;
    std::uint64_t completed = queue.completed;
    if (rung(index) > queue.reaped + rings.completion_count) {
        completed = std::max(completed, read(shared().logs[index].completed));
        queue.reaped = completed - std::min<std::uint64_t>(completed, size);
        queue.done.reset();
    }
    for (const std::uint64_t end = rung(index); queue.reaped < end; ++queue.reaped) {
        const std::size_t at = queue.reaped % rings.completion_count *
                               (rings.completions.size() / rings.completion_count);
        const kernel::Completion completion =
            nic::completion_in(read(*reinterpret_cast<std::uint32_t*>(&rings.completions[at])),
                               queue.reaped, rings.completion_count);
        if (!completion.is_new || rung(index) > queue.reaped + rings.completion_count) break;
        const auto ahead = static_cast<std::int16_t>(completion.entry - completed);
        if (ahead < 0) continue;
        if (completion.status != 0) {
            refuse(
                index, completion.entry,
                fmt::format("{} (status {})", nic::describe(completion.status), completion.status));
        }
        queue.done[completion.entry % size] = true;
        for (; queue.done[completed % size]; ++completed) queue.done[completed % size] = false;
    }
    queue.completed = completed;
}

void Queues::refuse(std::size_t index, std::uint64_t entry, std::string_view why) const {
    const Followed& queue = queues_[index];
    throw Error(Fault::unreachable,
                "PE {} cannot be reached through {}: {}; only the proxy moves traffic to another "
                "NIC, so unset FARSIDE_GDA if that one is faulty",
                read(shared().logs[index].notes[entry % queue.lent->rings().entry_count].pe),
                queue.nic, why);
}

}  // namespace farside::nvshmem
