#include "rma/copy_worker.hpp"

#include <algorithm>
#include <system_error>

#include "os/threads.hpp"

namespace farside::rma {
namespace {

// One of them is always left for brief jobs.
constexpr std::size_t most_threads = 4;

}  // namespace

void CopyWorker::push(std::unique_ptr<Job> job) {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
    queued_ = jobs_.size();
}

bool CopyWorker::run_one(Length longest) {
    std::unique_lock lock(mutex_);
    return run_one(lock, longest);
}

bool CopyWorker::run_one(std::unique_lock<std::mutex>& lock, Length longest) {
    if (running_unbounded_ == most_threads - 1) longest = Length::brief;
    const auto found =
        std::ranges::find_if(jobs_, [&](const auto& job) { return job->length <= longest; });
    if (found == jobs_.end()) return false;
    std::unique_ptr<Job> job = std::move(*found);
    jobs_.erase(found);
    queued_ = jobs_.size();
    wake_one();

    const std::size_t unbounded = job->length == Length::unbounded ? 1 : 0;
    ++running_;
    running_unbounded_ += unbounded;
    lock.unlock();
    job->run(locked_);
    job.reset();
    lock.lock();
    --running_;
    running_unbounded_ -= unbounded;
    if (stopping_) changed_.notify_all();
    return true;
}

void CopyWorker::wake() {
    const std::scoped_lock lock(mutex_);
    wake_one();
}

void CopyWorker::wake_one() {
    if (jobs_.empty() || !has_threads_ || stopping_) return;
    if (idle_ != 0) {
        changed_.notify_one();
    } else if (threads_.size() < most_threads) {
        try {
            threads_.push_back(os::start_service_thread([this] { serve(); }));
            ++idle_;
        } catch (const std::exception&) {  // NOLINT(*-empty-catch): the next wake() tries again
        }
    }
}

void CopyWorker::serve() {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
        --idle_;
        for (bool ran = true; ran;) {
            const os::ExitDelay delay;
            ran = !os::ExitDelay::is_too_late() && run_one(lock, Length::unbounded);
        }
        ++idle_;
        if (!stopping_) changed_.wait(lock);
    }
}

void CopyWorker::stop() {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    while (!jobs_.empty() || running_ != 0) {
        if (!run_one(lock, Length::unbounded)) changed_.wait(lock);
    }
    std::vector<std::thread> threads = std::move(threads_);
    lock.unlock();
    for (std::thread& thread : threads) thread.join();
}

}  // namespace farside::rma
