#include "nvshmem/proxy/mover.hpp"

#include <algorithm>
#include <bit>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "nvshmem/routines/kernels.hpp"
#include "os/threads.hpp"

namespace farside::nvshmem {
namespace {

using kernel::Staged;

// A lone thread copies slowly, so it takes a larger batch only when no block has for a while.
constexpr std::size_t most_light_steps = 8;
constexpr std::size_t most_light_bytes = 256;
constexpr Clock::duration until_urgent = 2ms;
constexpr std::size_t written_slots = std::size_t{2} * Staged::most_steps;

constexpr std::array engines_ops{AtomicOp::load,         AtomicOp::store,  AtomicOp::swap,
                                 AtomicOp::compare_swap, AtomicOp::add,    AtomicOp::bit_and,
                                 AtomicOp::bit_or,       AtomicOp::bit_xor};

bool is_word(const std::byte* address, std::size_t bytes) {
    return bytes <= sizeof(std::uint64_t) && std::has_single_bit(bytes) &&
           (reinterpret_cast<std::uintptr_t>(address) & (bytes - 1)) == 0;
}

}  // namespace

kernel::Op op_for_kernels(AtomicOp op) {
    return static_cast<kernel::Op>(std::ranges::find(engines_ops, op) - engines_ops.begin());
}

AtomicOp op_for_engine(kernel::Op op) { return engines_ops.at(static_cast<std::size_t>(op)); }

Mover::Mover(const gpu::Gpu& gpu, Clock::duration patience)
    : gpu_(gpu),
      patience_(patience),
      memory_(gpu.allocate_pinned(sizeof(Staged))),
      staged_(*new(memory_.get()) Staged()),
      written_(written_slots),
      stream_(gpu),
      launcher_(os::start_service_thread([this] { launch_when_asked(); })) {}

void Mover::stop() {
    {
        const std::scoped_lock lock(mutex_);
        stopping_ = true;
    }
    asked_.notify_one();
    if (launcher_.joinable()) launcher_.join();
}

void Mover::write(std::byte* on_gpu, const std::byte* from, std::size_t bytes) {
    if (is_word(on_gpu, bytes)) {
        std::uint64_t value = 0;
        bytes == sizeof value ? std::memcpy(&value, from, sizeof value)
                              : std::memcpy(&value, from, bytes);
        if (steps_ == Staged::most_steps) finish();
        const bool joins =
            run_ != nullptr && run_->kind == Step::Kind::put_value && is_first_in_run(on_gpu);
        add({Step::Kind::put_value,
             {},
             1,
             static_cast<std::uint32_t>(bytes),
             reinterpret_cast<std::uintptr_t>(on_gpu),
             value,
             0},
            joins);
        if (!joins) is_first_in_run(on_gpu);
        return;
    }
    for (std::size_t done = 0; done < bytes;) {
        const std::size_t part = add_copy(Step::Kind::put, on_gpu + done, bytes - done);
        std::memcpy(staged_.data + run_->operand, from + done, part);
        done += part;
    }
}

void Mover::read(std::byte* to, const std::byte* on_gpu, std::size_t bytes) {
    if (bytes >= sizeof(std::uint32_t) && is_word(on_gpu, bytes)) {
        apply({AtomicOp::load, static_cast<std::uint8_t>(bytes)}, const_cast<std::byte*>(on_gpu),
              to);
        return;
    }
    for (std::size_t done = 0; done < bytes;) {
        const std::size_t part = add_copy(Step::Kind::get, on_gpu + done, bytes - done);
        results_.push_back({to + done, staged_.data + run_->operand, part});
        done += part;
    }
}

void Mover::apply(const Atomic& atomic, std::byte* on_gpu, void* old) {
    if (steps_ == Staged::most_steps) finish();
    const Step& step =
        add({Step::Kind::atomic, op_for_kernels(atomic.op), 1, atomic.width,
             reinterpret_cast<std::uintptr_t>(on_gpu), atomic.operand, atomic.expected},
            run_ != nullptr && run_->kind == Step::Kind::atomic);
    if (old != nullptr) results_.push_back({old, &step.expected, atomic.width});
}

Mover::Step& Mover::add(Step step, bool joins_run) {
    Step& added = staged_.steps[steps_++] = step;
    if (joins_run) {
        ++run_->run;
    } else {
        run_ = &added;
        ++runs_;
    }
    return added;
}

// Returns how many of those bytes the step has room for.
std::size_t Mover::add_copy(Step::Kind kind, const std::byte* on_gpu, std::size_t bytes) {
    constexpr std::size_t widest_unit = 16;
    if (steps_ == Staged::most_steps || data_bytes_ + widest_unit >= Staged::data_bytes) finish();
    const auto address = reinterpret_cast<std::uintptr_t>(on_gpu);
    const std::size_t part = std::min(bytes, Staged::data_bytes - data_bytes_);
    add({kind, {}, 1, static_cast<std::uint32_t>(part), address, data_bytes_, 0}, false);
    data_bytes_ = align_up(data_bytes_ + part, widest_unit);
    return part;
}

// It also notes that word.
bool Mover::is_first_in_run(const std::byte* on_gpu) {
    const std::uintptr_t word = reinterpret_cast<std::uintptr_t>(on_gpu) / sizeof(std::uint64_t);
    for (std::size_t slot = (word * 0x9e37'79b9'7f4a'7c15) >> 40;; ++slot) {
        Written& entry = written_[slot % written_slots];
        if (entry.run != runs_) {
            entry = {runs_, word};
            return true;
        }
        if (entry.word == word) return false;
    }
}

void Mover::finish() {
    if (steps_ == 0) return;
    ++number_;
    wait_for_batch();
    for (const auto& [to, from, bytes] : results_) std::memcpy(to, from, bytes);
    start_batch();
}

void Mover::start_batch() {
    results_.clear();
    run_ = nullptr;
    data_bytes_ = steps_ = 0;
}

void Mover::post(bool urgent) {
    const Staged::Batch batch{number_, steps_, urgent ? std::uint16_t{1} : std::uint16_t{0}};
    std::atomic_ref(staged_.posted)
        .store(std::bit_cast<std::uint64_t>(batch), std::memory_order_release);
}

bool Mover::is_done() const {
    const std::uint64_t posted = std::atomic_ref(staged_.posted).load(std::memory_order_acquire);
    return std::atomic_ref(staged_.done).load(std::memory_order_acquire) ==
           std::bit_cast<Staged::Batch>(posted).number;
}

void Mover::wait_for_batch() {
    bool urgent = steps_ <= most_light_steps && data_bytes_ <= most_light_bytes;
    {
        const std::scoped_lock lock(mutex_);
        post(urgent);
    }
    asked_.notify_one();
    const Clock::time_point began = Clock::now();
    while (!is_done()) {
        if (has_failed_) {
            start_batch();
            throw Error(Fault::no_resources, "{}", failure_);
        }
        const Clock::time_point now = Clock::now();
        if (!urgent && now - std::min(began, launching_since_.load()) > until_urgent)
            post(urgent = true);
        if (now - began > patience_ && !std::exchange(has_warned_, true)) {
            log("warning: data has waited {} s for a kernel on GPU {} to move it; a kernel that "
                "waits for another PE should do so in a routine of NVSHMEM's",
                patience_ / 1s, gpu_.number());
        }
        now - began < 10ms ? std::this_thread::yield() : std::this_thread::sleep_for(100us);
    }
}

void Mover::launch_when_asked() {
    try {
        const gpu::Gpu::Current current(gpu_);
        for (;;) {
            {
                std::unique_lock lock(mutex_);
                asked_.wait(lock, [&] { return stopping_ || !is_done(); });
                if (stopping_) return;
            }
            launching_since_ = Clock::now();
            if (const char* const reason = kernel::launch_mover(stream_.stream()))
                throw Error("CUDA cannot launch a kernel: {}", reason);
            launching_since_ = Clock::time_point::max();
            stream_.finish();
        }
    } catch (const std::exception& error) {
        failure_ = error.what();
        has_failed_ = true;
    }
}

}  // namespace farside::nvshmem
