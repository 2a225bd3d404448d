#pragma once

#include <atomic>

#include "os/memory/mapping.hpp"
#include "os/memory/memory_file.hpp"

namespace farside::shm {

// A gate for copies that the kernel does not make, such as a GPU's. It is a page that an owner
// shares with one holder, who counts itself in for each copy. Any thread may use it.
class SharedGate {
  public:
    static os::MemoryFile new_file() { return {"farside-gate", os::page_size()}; }
    // Throws if it cannot be mapped.
    explicit SharedGate(int file) : page_(os::Mapping::of_file(file, 0, os::page_size())) {}

    // For the owner. Lets no more copies start, and returns whether all have ended.
    bool try_close() const { return (word().fetch_or(closed) & ~closed) == 0; }

    // For the holder.
    bool try_enter() const {
        const bool open = (word().fetch_add(1) & closed) == 0;
        if (!open) leave();
        return open;
    }
    void leave() const { word().fetch_sub(1); }

  private:
    static constexpr std::uint32_t closed = 1U << 31;

    std::atomic_ref<std::uint32_t> word() const {
        return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(page_.data()));
    }

    os::Mapping page_;
};

}  // namespace farside::shm
