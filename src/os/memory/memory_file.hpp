#pragma once

#include <cstddef>

#include "os/fd.hpp"
#include "os/memory/mapping.hpp"

namespace farside::os {

// Sparse memory with no name: it is not in /dev/shm, and it goes with its last user.
class MemoryFile {
  public:
    // `label` is only what /proc/PID/maps shows.
    MemoryFile(const char* label, std::size_t size);
    MemoryFile(MemoryFile&&) = default;
    MemoryFile& operator=(MemoryFile&&) = delete;
    ~MemoryFile();

    // -1 if the program has closed our descriptor.
    int fd() const { return file_id(fd_.get()) == id_ ? fd_.get() : -1; }

    // Sanitizers do not see this copy, so it may cross their red zones.
    void write(std::size_t offset, Bytes from) const;

    // The rest take `view`, where the file is mapped from `offset` on.

    // Copies the view to `to`, which must be zero already. Pages never touched cost nothing.
    void copy_touched(Bytes view, std::size_t offset, std::byte* to) const noexcept;
    // Zeroes the view, and returns its whole pages to the system.
    void discard(Bytes view, std::size_t offset) const noexcept;
    // From now on, no write to the view reaches the file. Safe in a forked child.
    void make_private(Bytes view, std::size_t offset) const noexcept;

  private:
    Fd fd_;
    std::optional<FileId> id_;
};

}  // namespace farside::os
