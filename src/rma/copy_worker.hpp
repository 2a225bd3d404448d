#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace farside::rma {

// Does what may block, away from a worker's lock: CUDA copies, pinning, cross-memory copies, and
// waits for an accumulate's lock. Its threads start when they are needed. A thread that would only
// wait for a job may run it instead, which saves waking one.
class CopyWorker {
  public:
    enum class Length : bool {
        brief,      // milliseconds at most
        unbounded,  // it may wait for a kernel, or for another process
    };

    // Calls its argument under the worker's lock.
    using Locked = std::function<void(const std::function<void()>&)>;

    CopyWorker(Locked locked, bool has_threads)
        : locked_(std::move(locked)), has_threads_(has_threads) {}
    CopyWorker(const CopyWorker&) = delete;
    CopyWorker& operator=(const CopyWorker&) = delete;
    ~CopyWorker() { stop(); }

    // `work()` returns what is then to be called under the worker's lock. Neither throws. Nothing
    // runs until wake() or run_one().
    template <typename Work>
    void add(Length length, Work work) {
        push(std::make_unique<JobOf<Work>>(length, std::move(work)));
    }
    // For a reference that may be the last, to something that is slow to destroy.
    template <typename T>
    void discard(std::shared_ptr<T>& object) {
        if (object.use_count() == 1)
            add(Length::brief, [held = std::move(object)] { return [] {}; });
        object.reset();
    }

    std::size_t queued() const { return queued_.load(std::memory_order_relaxed); }
    // These are for callers that do not hold the worker's lock.
    // Returns whether there was one of that length or less.
    bool run_one(Length longest);
    // Has a thread see to those that are queued.
    void wake();
    // Returns when all jobs are done. Later ones need run_one().
    void stop();

  private:
    struct Job {
        explicit Job(Length its_length) : length(its_length) {}
        Job(const Job&) = delete;
        Job& operator=(const Job&) = delete;
        virtual ~Job() = default;
        virtual void run(const Locked& locked) = 0;

        Length length;
    };
    template <typename Work>
    struct JobOf final : Job {
        JobOf(Length its_length, Work its_work) : Job(its_length), work(std::move(its_work)) {}
        void run(const Locked& locked) override {
            auto finish = work();
            locked(std::ref(finish));
        }

        Work work;
    };

    void push(std::unique_ptr<Job> job);
    bool run_one(std::unique_lock<std::mutex>& lock, Length longest);
    void wake_one();
    void serve();

    const Locked locked_;
    const bool has_threads_;
    std::atomic<std::size_t> queued_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<std::unique_ptr<Job>> jobs_;
    std::vector<std::thread> threads_;
    std::size_t idle_ = 0;  // threads
    std::size_t running_ = 0;
    std::size_t running_unbounded_ = 0;
    bool stopping_ = false;
};

}  // namespace farside::rma
