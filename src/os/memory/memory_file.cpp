#include "os/memory/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/limits.hpp"

namespace farside::os {
namespace {

// Volatile, so that the compiler does not turn the loop into a memcpy that a sanitizer checks.
__attribute__((no_sanitize("address", "thread"))) void copy_unchecked(std::byte* to, Bytes from) {
    const volatile std::byte* source = from.data();
    for (std::size_t i = 0; i < from.size(); ++i) to[i] = source[i];
}

// pread or pwrite, without the C library's wrappers. Returns how much was moved.
std::size_t transfer(long call, int fd, Bytes memory, std::size_t offset) {
    std::size_t done = 0;
    while (done < memory.size()) {
        const long moved = ::syscall(call, fd, &memory[done], memory.size() - done, offset + done);
        if (moved > 0) {
            done += static_cast<std::size_t>(moved);
        } else if (moved == 0 || errno != EINTR) {
            break;
        }
    }
    return done;
}

}  // namespace

MemoryFile::MemoryFile(const char* label, std::size_t size)
    : fd_(Fd::adopt(::memfd_create(label, MFD_CLOEXEC), "create shared memory")),
      id_(file_id(fd_.get())) {
    // Beyond this limit the kernel sends a fatal signal instead of an error.
    if (size > file_size_limit()) {
        throw Error(Fault::no_resources, "cannot create {} of shared memory; raise `ulimit -f`",
                    format_bytes(size));
    }
    if (::ftruncate(fd_.get(), static_cast<off_t>(size)) != 0) {
        throw_errno("create {} bytes of shared memory", size);
    }
}

MemoryFile::~MemoryFile() {
    if (fd() < 0) fd_.release();
}

void MemoryFile::write(std::size_t offset, Bytes from) const {
    if (transfer(SYS_pwrite64, fd_.get(), from, offset) != from.size()) {
        throw_errno("fill {} bytes of shared memory", from.size());
    }
}

void MemoryFile::copy_touched(Bytes view, std::size_t offset, std::byte* to) const noexcept {
    const int file = fd();
    const auto seek = [&](std::size_t from, int what) {
        return static_cast<std::size_t>(::lseek(file, static_cast<off_t>(offset + from), what));
    };
    std::size_t done = 0;
    while (file >= 0 && done < view.size()) {
        const std::size_t data = seek(done, SEEK_DATA);
        if (data == SIZE_MAX) {
            if (errno == ENXIO) return;  // only holes remain
            break;
        }
        if (data - offset >= view.size()) return;
        done = data - offset;
        const std::size_t length = std::min(seek(done, SEEK_HOLE) - offset, view.size()) - done;
        if (transfer(SYS_pread64, file, {to + done, length}, data) != length) break;
        done += length;
    }
    copy_unchecked(to + done, view.subspan(done));
}

void MemoryFile::make_private(Bytes view, std::size_t offset) const noexcept {
    if (::mmap(view.data(), view.size(), PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd(),
               static_cast<off_t>(offset)) == MAP_FAILED) {
        ::mprotect(view.data(), view.size(), PROT_READ);
    }
}

void MemoryFile::discard(Bytes view, std::size_t offset) const noexcept {
    if (::fallocate(fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                    static_cast<off_t>(view.size())) != 0) {
        std::memset(view.data(), 0, view.size());
        return;
    }
    // The pages are gone already. This tells whoever watches them (see UnmapWatch).
    const Bytes pages = pages_around(view);
    ::madvise(pages.data(), pages.size(), MADV_DONTNEED);
}

}  // namespace farside::os
