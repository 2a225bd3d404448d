#include "os/fd.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.hpp"

namespace farside::os {

Fd::~Fd() {
    if (fd_ >= 0) ::close(fd_);
}

Fd Fd::adopt(int result, std::string_view attempt) {
    Fd fd(result);
    if (fd && fd.get() <= STDERR_FILENO) fd = Fd(::fcntl(result, F_DUPFD_CLOEXEC, 3));
    if (!fd) throw_errno("{}", attempt);
    return fd;
}

Pipe make_pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("create a pipe");
    return {Fd::adopt(ends[0], "create a pipe"), Fd::adopt(ends[1], "create a pipe")};
}

std::optional<FileId> file_id(int fd) {
    struct stat status{};
    if (::fstat(fd, &status) != 0) return std::nullopt;
    return FileId{status.st_dev, status.st_ino};
}

bool write_all(int fd, std::string_view data) {
    while (!data.empty()) {
        const ssize_t written = ::write(fd, data.data(), data.size());
        if (written >= 0) {
            data.remove_prefix(static_cast<std::size_t>(written));
        } else if (errno == EAGAIN) {
            pollfd writable{fd, POLLOUT, 0};
            ::poll(&writable, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

std::optional<std::string> read_file(const std::string& path) {
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) return std::nullopt;
    std::string contents;
    std::array<char, 4096> buffer{};
    for (;;) {
        const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
        if (count < 0) return std::nullopt;
        if (count == 0) return contents;
        contents.append(buffer.data(), static_cast<std::size_t>(count));
    }
}

void kill_when_pipe_closes(int read_end, pid_t victim) {
    if (::fcntl(read_end, F_SETOWN, victim) != 0 || ::fcntl(read_end, F_SETSIG, SIGKILL) != 0 ||
        ::fcntl(read_end, F_SETFL, O_ASYNC) != 0) {
        throw_errno("tie this process to its launcher");
    }
}

Fd watch_process(pid_t process) {
    return Fd(static_cast<int>(::syscall(SYS_pidfd_open, process, 0)));
}

Fd watch_victim_of(int read_end) {
    // Unlike a number that the victim could tell us, this one is right across PID namespaces.
    return watch_process(::fcntl(read_end, F_GETOWN));
}

}  // namespace farside::os
