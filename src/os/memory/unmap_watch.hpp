#pragma once

#include <memory>

#include "os/memory/mapping.hpp"

namespace farside::os {

// WatchdogMessages when pages are unmapped, moved or discarded, whoever does it. The kernel reports
// that through userfaultfd, so no allocator is hooked.
class UnmapWatch {
  public:
    // Null if the kernel will not watch these pages, or if they are shared: it would not report
    // a hole that another process punches in them.
    static std::unique_ptr<UnmapWatch> start(Bytes pages);
    UnmapWatch(const UnmapWatch&) = delete;
    UnmapWatch& operator=(const UnmapWatch&) = delete;
    ~UnmapWatch();

    // True only if the same memory is still behind the addresses.
    bool intact() const;

  private:
    class Monitor;
    UnmapWatch(Monitor& monitor, Bytes pages) : monitor_(monitor), pages_(pages) {}

    Monitor& monitor_;
    Bytes pages_;
    bool spoiled_ = false;
};

}  // namespace farside::os
