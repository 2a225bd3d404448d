#include "nvshmem/proxy/proxy.hpp"

#include "job/lifecycle/ending.hpp"
#include "nvshmem/proxy/alarm.hpp"
#include "nvshmem/proxy/mover.hpp"
#include "os/threads.hpp"

namespace farside::nvshmem {
namespace {

using kernel::Op;
using kernel::Request;
using kernel::Ring;

// A kernel cannot wake us. So we poll for this long after the last event, and then take naps.
constexpr Clock::duration attention_span = 10ms;
constexpr Clock::duration nap = 50us;
constexpr Clock::duration between_inspections = 5ms;
// Between looks at the answers, and at the room that kernels wait for.
constexpr std::size_t most_in_a_round = 1024;

Atomic atomic_in(const Request& request, std::size_t width) {
    return {op_for_engine(request.op), static_cast<std::uint8_t>(width), request.operand,
            request.op == Op::compare_swap ? request.local : 0};
}

std::optional<RemoteHeaps::Signal> signal_in(const Request& request) {
    if (request.op == Op::load) return std::nullopt;
    return RemoteHeaps::Signal{request.signal, atomic_in(request, sizeof(std::uint64_t))};
}

}  // namespace

Proxy::Proxy(const Heap& heap, RemoteHeaps* remote_heaps, Queues* queues, StallWatch& stalls)
    : heap_(heap),
      remote_heaps_(remote_heaps),
      queues_(queues),
      stalls_(stalls),
      pe_(heap.state().pe),
      memory_(heap.gpu().allocate_pinned(sizeof(Ring))),
      ring_(*new(memory_.get()) Ring()),
      thread_(os::start_service_thread([this] { run(); })) {}

void Proxy::stop() {
    if (!stopping_.exchange(true)) thread_.join();
}

void Proxy::drain(job::Waiter& waiter) const {
    std::uint64_t posted = 0;
    heap_.staging().read(&posted, reinterpret_cast<std::byte*>(&heap_.reserved().requests),
                         sizeof posted);
    waiter.wait([&] { return std::atomic_ref(ring_.taken).load() >= posted; },
                [](int /*pe*/) { return false; });
}

void Proxy::run() {
    lifecycle::current_routine = "a kernel's operation";
    try {
        if (remote_heaps_ != nullptr) serve();
        for (; !stopping_; std::this_thread::sleep_for(between_inspections)) {
            heed_alarm();
            stalls_.inspect(ring_, taken_);
        }
    } catch (const std::exception& error) {
        lifecycle::fail(error);
    }
}

void Proxy::serve() {
    Clock::time_point next_inspection;
    for (Clock::time_point last_event = Clock::now(); !stopping_.load(std::memory_order_relaxed);) {
        heed_alarm();
        remote_heaps_->channel().check();
        const bool took = take_requests();
        const bool answered = give_answers();
        const Clock::time_point now = Clock::now();
        if (queues_ != nullptr && queues_->follow(now)) last_event = now;
        if (now >= next_inspection) {
            next_inspection = now + between_inspections;
            stalls_.inspect(ring_, taken_ + (queues_ != nullptr ? queues_->messages() : 0));
        }
        const bool attentive = now - last_event < attention_span;
        // A poll sends the open batches, so it waits until kernels have no more to add.
        if (took || remote_heaps_->engine().poll(attentive, now) || answered) {
            last_event = now;
        } else if (attentive) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(nap);
        }
    }
}

void Proxy::heed_alarm() const {
    if (std::atomic_ref(ring_.alarm.kind).load(std::memory_order_acquire) != 0)
        act_on(ring_.alarm, heap_);
}

bool Proxy::take_requests() {
    std::uint64_t end = taken_;
    for (std::size_t staged = 0; end - taken_ < most_in_a_round; ++end) {
        Ring::Slot& slot = ring_.slots[end % Ring::slot_count];
        if (std::atomic_ref(slot.filled).load(std::memory_order_acquire) != end + 1) break;
        const Request& request = slot.request;
        if (request.kind == Request::Kind::signal_after &&
            queues_->completed(request.signal) < request.local)
            break;
        if (request.kind != Request::Kind::put ||
            !remote_heaps_->goes_in_batch({nullptr, request.pe, request.offset},
                                          {reinterpret_cast<void*>(request.local), true},
                                          request.bytes))
            continue;
        if ((staged += request.bytes) > sources_.size()) break;
        small_puts_.push_back(&slot.request);
    }
    if (end == taken_) return false;
    if (!small_puts_.empty()) read_sources();
    for (; taken_ != end; ++taken_) carry_out(ring_.slots[taken_ % Ring::slot_count].request);
    std::atomic_ref(ring_.taken).store(taken_, std::memory_order_release);
    return true;
}

// A round's small puts cost one turn of staging, and then come from the host.
void Proxy::read_sources() {
    Staging::Access access(heap_.staging());
    std::byte* copy = sources_.data();
    for (Request* const request : small_puts_) {
        access.read(copy, reinterpret_cast<std::byte*>(request->local), request->bytes);
        request->kind = Request::Kind::put_from_host;
        request->local = reinterpret_cast<std::uintptr_t>(copy);
        copy += request->bytes;
    }
    access.finish();
    small_puts_.clear();
}

void Proxy::carry_out(const Request& request) {
    if (request.kind == Request::Kind::atomic || request.kind == Request::Kind::signal_after) {
        ++counts_.atomics;
    } else if (request.bytes != 0) {
        ++counts_.transfers;
        counts_.bytes += request.bytes;
    }
    if (request.answer == Request::unanswered) {
        start(request, nullptr);
    } else if (start(request, &(ring_.answers[request.answer].value = 0))) {
        answer(request.answer);
    } else {
        questions_.push_back({request.answer, 0});
        ++unmarked_;
    }
}

bool Proxy::start(const Request& request, std::uint64_t* result) {
    const Place remote{nullptr, request.pe, request.offset};
    const RemoteHeaps::Local local{reinterpret_cast<void*>(request.local),
                                   request.kind < Request::Kind::put_from_host};
    switch (request.kind) {
        case Request::Kind::put_value:
            remote_heaps_->put_value(remote, &request.local, request.bytes);
            return true;
        case Request::Kind::get_value:
            remote_heaps_->get_value(result, remote, request.bytes);
            return false;
        case Request::Kind::put:
        case Request::Kind::put_from_host:
            return !remote_heaps_->put(remote, local, request.bytes, signal_in(request));
        case Request::Kind::get:
        case Request::Kind::get_to_host:
            remote_heaps_->get(local, remote, request.bytes);
            return false;
        case Request::Kind::atomic:
        case Request::Kind::signal_after: {
            const Atomic atomic = atomic_in(request, request.bytes);
            if (request.pe != pe_) {
                remote_heaps_->update(remote, atomic, result);
                return false;
            }
            std::byte* const word = heap_.start() + request.offset;
            if (heap_.chunk_at(word) == nullptr) Heap::refuse_range(word, atomic.width);
            heap_.staging().apply(atomic, word, result);
            return true;
        }
        case Request::Kind::fence:
            remote_heaps_->fence();
            return true;
        default:
            return false;
    }
}

bool Proxy::give_answers() {
    job::Channel& channel = remote_heaps_->channel();
    if (unmarked_ != 0) {
        const std::uint64_t mark = channel.begin_flush();
        for (; unmarked_ != 0; --unmarked_) questions_[questions_.size() - unmarked_].mark = mark;
    }
    std::size_t ready = 0;
    while (ready < questions_.size() && channel.has_finished(questions_[ready].mark)) ++ready;
    if (ready == 0) return false;
    channel.check();
    remote_heaps_->expose_to_kernels();
    for (; ready != 0; --ready, questions_.pop_front()) answer(questions_.front().answer);
    return true;
}

void Proxy::answer(std::uint16_t index) const {
    std::atomic_ref(ring_.answers[index].given).store(1, std::memory_order_release);
}

}  // namespace farside::nvshmem
