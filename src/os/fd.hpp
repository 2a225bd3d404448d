#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace farside::os {

// Owns a file descriptor.
class Fd {
  public:
    Fd() = default;
    explicit Fd(int fd) : fd_(fd) {}
    Fd(Fd&& other) noexcept : fd_(other.release()) {}
    Fd& operator=(Fd other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Fd();

    // Takes what a system call returned, or throws "cannot ATTEMPT". The descriptor is kept above
    // the standard three, so that printing to a closed stream never lands in our files.
    static Fd adopt(int result, std::string_view attempt);

    int get() const { return fd_; }
    int release() { return std::exchange(fd_, -1); }
    explicit operator bool() const { return fd_ >= 0; }

  private:
    int fd_ = -1;
};

struct Pipe {
    Fd read_end;
    Fd write_end;
};
Pipe make_pipe();

// Tells open files apart. A program may close our descriptor and reuse its number.
struct FileId {
    dev_t device;
    ino_t inode;
    bool operator==(const FileId&) const = default;
};
std::optional<FileId> file_id(int fd);

// Writes everything, waiting if need be. On failure it returns false and errno says why.
bool write_all(int fd, std::string_view data);

// The contents of a small file, or nothing if it cannot be read.
std::optional<std::string> read_file(const std::string& path);

// Makes the kernel kill `victim` (a process, or a negated process group) once the write end of this
// pipe is closed. That holds however its owner dies.
void kill_when_pipe_closes(int read_end, pid_t victim);
// A descriptor that becomes readable when a process ends. Empty if the kernel cannot make one.
Fd watch_process(pid_t process);
// The same for that victim.
Fd watch_victim_of(int read_end);

}  // namespace farside::os
