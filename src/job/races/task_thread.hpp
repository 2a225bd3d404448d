#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "os/threads.hpp"

namespace farside::job::races {

// A service thread that runs tasks in order. Those that have not begun are dropped with it.
class TaskThread {
  public:
    TaskThread() : thread_(os::start_service_thread([this] { run(); })) {}
    TaskThread(const TaskThread&) = delete;
    TaskThread& operator=(const TaskThread&) = delete;
    ~TaskThread() {
        {
            const std::scoped_lock lock(mutex_);
            tasks_.emplace_front();
        }
        wake_.notify_one();
        thread_.join();
    }

    void post(std::function<void()> task) {
        {
            const std::scoped_lock lock(mutex_);
            tasks_.push_back(std::move(task));
        }
        wake_.notify_one();
    }

  private:
    void run() {
        while (const std::function<void()> task = take()) {
            try {
                task();
            } catch (const std::exception&) {  // NOLINT(*-empty-catch)
                // A PE is lost or the job is ending, which the program's own threads will report.
            }
        }
    }
    std::function<void()> take() {
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [&] { return !tasks_.empty(); });
        std::function<void()> task = std::move(tasks_.front());
        tasks_.pop_front();
        return task;
    }

    std::mutex mutex_;
    std::condition_variable wake_;
    std::deque<std::function<void()>> tasks_;  // an empty one stops the thread
    std::thread thread_;
};

}  // namespace farside::job::races
