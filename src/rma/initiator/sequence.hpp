#pragma once

#include <memory>
#include <unordered_map>

#include "rma/initiator/request.hpp"

namespace farside::rma {

enum class Fencing : std::uint8_t {
    // What follows a fence is held until all before it is done, and cancelled if any failed. A
    // batch is for one region, so that a revoked one fails no other's operations.
    strict,
    // For callers to whom any failure is the end. A fence orders only what goes to the same peer,
    // which applies batches in order, so those need not wait for each other.
    each_peer,
};

// A stream's unfinished requests, in order. It relies on no order from the rails.
class Sequence {
  public:
    explicit Sequence(Fencing fencing) : fencing_(fencing) {}

    // These need no lock.
    Fencing fencing() const { return fencing_; }
    // If it is strict, the stream's batches must have been closed.
    void fence() { fence_due_.store(true, std::memory_order_release); }
    bool just_fenced() const { return fence_due_.load(std::memory_order_relaxed); }
    // A mark for has_finished(), once the stream's batches have been closed.
    std::uint64_t submitted() const { return submitted_.load(std::memory_order_acquire); }
    bool has_finished(std::uint64_t mark) const {
        return finished_.load(std::memory_order_acquire) >= mark;
    }
    // From the oldest that is unfinished.
    std::uint64_t backlog() const {
        const std::uint64_t finished = finished_.load(std::memory_order_acquire);
        return submitted() - finished;
    }
    // Of those that are unfinished.
    std::size_t weight() const { return weight_.load(std::memory_order_relaxed); }
    bool has_failed() const { return failed_.load(std::memory_order_acquire); }
    // Its owner has waited for it, and so is likely to again soon.
    void note_flush() { added_since_flush_.store(0, std::memory_order_relaxed); }
    void expect_no_flush() {
        added_since_flush_.store(flush_expected_within, std::memory_order_relaxed);
    }
    bool has_outcomes() const { return has_outcomes_.load(std::memory_order_acquire); }

    // The rest need the worker's lock.
    // `others_open` says that the stream is filling batches that have yet to be added.
    void add(Request& request, bool others_open) {
        request.state = Request::State::held;
        if (just_fenced()) apply_fence(request, others_open);
        add_started(request);
        if (next_to_start_ == nullptr) next_to_start_ = &request;
    }
    // Whether the next batch may start at once, and so need only add_started().
    [[gnu::always_inline]] bool is_clear() const {
        return unfinished_.empty() && !just_fenced() && !cancelling_;
    }
    [[gnu::always_inline]] void add_started(Request& request) {
        // Asking later costs another message, and not asking saves one.
        const std::uint64_t added = added_since_flush_.load(std::memory_order_relaxed);
        if (request.is_batch) added_since_flush_.store(added + 1, std::memory_order_relaxed);
        request.prompt = request.prompt || added < flush_expected_within;
        if (request.prompt) {
            request.raise(Ticket::flushing_flag);
        } else if (next_to_flush_ == nullptr) {
            next_to_flush_ = &request;
        }
        unfinished_.push_back(request);
        request.position = submitted_.load(std::memory_order_relaxed);
        submitted_.store(request.position + 1, std::memory_order_release);
        weight_.store(weight() + request.weight, std::memory_order_relaxed);
    }
    // The next request that may start, or null. It may have been cancelled.
    Request* next_ready() {
        Request* const next = next_to_start_;
        if (next == nullptr || ((next->fenced || cancelling_) && !passes_fence(*next)))
            return nullptr;
        next_to_start_ = Requests::after(*next);
        if (!next->is_batch) ++unordered_;
        return next;
    }
    // Whether a fence holds some request back.
    bool held() const { return next_to_start_ != nullptr; }
    // The next that may not be prompt, and that this has not returned before, or null.
    Request* next_to_flush() {
        Request* const next = next_to_flush_;
        if (next != nullptr) next_to_flush_ = Requests::after(*next);
        return next;
    }
    // For one that has started.
    [[gnu::always_inline]] void finish(Request& request) {
        if (!request.is_batch) --unordered_;
        if (request.has_failed()) note_failure(request);
        if (next_to_flush_ == &request) next_to_flush();
        unfinished_.remove(request);
        weight_.store(weight() - request.weight, std::memory_order_relaxed);
    }
    // Apart from finish(), so that a request is done before a mark says so.
    void publish_progress() {
        finished_.store(unfinished_.empty() ? submitted() : unfinished_.first()->position,
                        std::memory_order_release);
    }

    // The first since it was last taken. Once it is, requests behind a fence run again.
    const Status& failure() const { return failure_; }
    Status take_failure();
    // From now on, the failure of each request is kept for outcome_of().
    void keep_outcomes() { keeps_outcomes_ = true; }
    // For a request that is done.
    Status outcome_of(std::uint64_t ticket) const;
    void forget_outcomes();

  private:
    static constexpr std::uint64_t flush_expected_within = 4;

    using Requests = List<Request, &Request::in_stream>;

    void apply_fence(Request& request, bool others_open);
    bool passes_fence(Request& request);
    void note_failure(const Request& request);

    const Fencing fencing_;
    Requests unfinished_;
    Request* next_to_start_ = nullptr;
    Request* next_to_flush_ = nullptr;
    std::size_t unordered_ = 0;  // started, not done, and not batches
    std::atomic<std::uint64_t> submitted_ = 0;
    std::atomic<std::uint64_t> finished_ = 0;
    std::atomic<std::size_t> weight_ = 0;
    std::atomic<std::uint64_t> added_since_flush_ = 0;
    std::atomic<bool> fence_due_ = false;

    std::atomic<bool> failed_ = false;
    bool cancelling_ = false;
    bool failure_is_in_doubt_ = false;
    Status failure_;
    bool keeps_outcomes_ = false;
    std::atomic<bool> has_outcomes_ = false;
    std::unordered_map<std::uint64_t, std::shared_ptr<const Status>> outcomes_;  // by ticket
    std::shared_ptr<const Status> latest_outcome_;  // failures mostly come in runs
};

}  // namespace farside::rma
