#include "python/objects.hpp"

#include <thread>

namespace farside::python {

// Every operation ends, if only because its peer is lost.
Owner::~Owner() {  // NOLINT(*-exception-escape): only if out of memory
    if (is_inherited()) return;
    without_gil([this] {
        for (const auto& [number, each] : pending_)
            static_cast<void>(each.operation.wait(Deadline::max()));
    });
    pending_.clear();
    without_gil([this] { engine_.reset(); });
}

void Owner::check() const {
    if (!is_inherited()) return;
    throw Error(Fault::unsupported,
                "a forked child cannot use its parent's engine; open one of its own");
}

std::shared_ptr<Memory> Owner::register_memory(os::Bytes range, Rights rights,
                                               std::optional<int> gpu,
                                               std::optional<Buffer> buffer) {
    const RegionOptions options{rights, gpu ? MemoryType::cuda : MemoryType::host, gpu.value_or(0)};
    const Region region = without_gil([&] {
        if (gpu) gpu::require_driver();
        return engine().register_memory(range.data(), range.size(), options).value();
    });
    auto memory = std::make_shared<Memory>(region, std::move(buffer));
    if (!gpu) return memory;
    std::erase_if(on_gpus_, [](const std::weak_ptr<Memory>& each) { return each.expired(); });
    on_gpus_.push_back(memory);
    return memory;
}

Needs Owner::borrow(nb::handle source, bool to_write) {
    Buffer buffer(source, to_write);
    if (!buffer.gpu || buffer.range.empty()) return {std::move(buffer)};
    for (const std::weak_ptr<Memory>& each : on_gpus_) {
        const std::shared_ptr<Memory> known = each.lock();
        if (known && os::contains(detail::inside(known->region()).range, buffer.range))
            return {std::move(buffer), {known}};
    }
    // The region has a hold of its own, since later operations may share it.
    const auto made =
        register_memory(buffer.range, Rights::none, buffer.gpu, Buffer(source, false));
    return {std::move(buffer), {made}};
}

std::uint64_t Owner::keep(const Completion& operation, Needs needs) {
    const std::uint64_t number = ++last_number_;
    pending_.emplace(number, Pending{operation, std::move(needs)});
    if (pending_.size() >= next_sweep_) forget_all_ended();
    while (!pending_.empty() && has_ended(pending_.begin()->second.operation))
        forget(pending_.begin()->first);
    return number;
}

// Releasing an object may run any Python code, and other threads. So it leaves the map first.
void Owner::forget(std::uint64_t number) { const auto released = pending_.extract(number); }

void Owner::forget_all_ended() {
    std::map<std::uint64_t, Pending> released;
    for (auto each = pending_.begin(); each != pending_.end();) {
        const auto current = each++;
        if (has_ended(current->second.operation)) released.insert(pending_.extract(current));
    }
    next_sweep_ = (2 * pending_.size()) + 16;
}

// Another thread may be starting one, which shows here only later.
void Owner::withdraw(const std::shared_ptr<Memory>& memory) {
    while (memory.use_count() > 1) {
        std::vector<Completion> users;
        for (const auto& [number, each] : pending_) {
            if (std::ranges::count(each.needs.memories, memory) != 0)
                users.push_back(each.operation);
        }
        without_gil([&] {
            for (const Completion& user : users) user.cancel();
            for (const Completion& user : users) static_cast<void>(user.wait(Deadline::max()));
            if (users.empty()) std::this_thread::sleep_for(100us);
        });
        forget_all_ended();
    }
}

std::vector<Completion> Owner::unfinished_on(const Stream& stream) {
    std::vector<Completion> unfinished;
    for (const auto& [number, each] : pending_) {
        if (&detail::Access::stream_of(each.operation) == &detail::inside(stream) &&
            !has_ended(each.operation))
            unfinished.push_back(each.operation);
    }
    return unfinished;
}

const std::shared_ptr<Memory>& PyRegion::memory() const {
    if (!get()) throw Error("the region has been closed; register its memory again");
    return handle;
}

std::optional<rma::Notice> notice_of(rma::Peer& peer, const Notify& notify) {
    if (!notify) return std::nullopt;
    return rma::Notice(peer, view_of(*notify));
}

PyCompletion start(const PyStream& stream, std::vector<rma::Work> works, Needs needs) {
    const Stream& handle = stream.get();
    const Completion operation = without_gil([&] {
        for (const rma::Work& work : works) detail::inside(handle).check(work);
        return detail::start(handle, std::move(works));
    });
    return {{stream.owner, operation}, stream.owner->keep(operation, std::move(needs))};
}

}  // namespace farside::python
