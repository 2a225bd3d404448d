#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string_view>

namespace farside::shmem {

// For FARSIDE_CHECK: finds the sources of a context's non-blocking puts that change too early.
//
// A program may also learn from the target that a put has arrived. So one that a signal or a fence
// announces is left alone once the program has gone on to wait for anything.
class SourceWatch {
  public:
    // For the current call.
    void add(const void* source, std::size_t bytes, bool signals);
    void on_fence();
    static void on_wait() { ++waits_; }
    // Before the context's puts complete. Throws if a source has changed.
    void on_quiet();

  private:
    struct Put {
        std::string_view source;
        std::size_t hash = 0;
        const char* routine = nullptr;
        const void* caller = nullptr;
        std::optional<std::uint64_t> announced_at;  // by the count of waits
        bool fenced = false;
    };
    void verify_oldest();

    static inline std::atomic<std::uint64_t> waits_ = 0;
    std::mutex mutex_;
    std::deque<Put> puts_;
};

}  // namespace farside::shmem
