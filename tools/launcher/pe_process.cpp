#include "launcher/pe_process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "os/program/command.hpp"

namespace farside::launcher {

PeProcess::PeProcess(const std::vector<std::string>& command, const std::function<void()>& prepare)
    : lifeline_(os::make_pipe()) {
    os::Pipe report = os::make_pipe();  // closed by a successful exec
    const pid_t launcher = ::getpid();
    pid_ = ::fork();
    if (pid_ < 0) throw_errno("start a process (see `ulimit -u`)");
    if (pid_ == 0) become(command, prepare, launcher, report.write_end.get());

    report.write_end = {};
    std::array<char, PIPE_BUF> text{};
    const ssize_t length =
        TEMP_FAILURE_RETRY(::read(report.read_end.get(), text.data(), text.size()));
    if (length > 0) {
        int status = 0;
        ::waitpid(pid_, &status, 0);
        throw StartError({text.data(), static_cast<std::size_t>(length)}, WEXITSTATUS(status));
    }
    running_ = true;
}

void PeProcess::become(const std::vector<std::string>& command,
                       const std::function<void()>& prepare, pid_t launcher, int report) const {
    int status = StartError::not_runnable;
    try {
        ::setpgid(0, 0);
        os::kill_when_pipe_closes(lifeline_.read_end.get(), -::getpid());
        ::fcntl(lifeline_.read_end.get(), F_SETFD, 0);
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // for a program that closes all its descriptors
        if (::getppid() != launcher) ::_exit(status);
        prepare();

        const std::vector<char*> arguments = os::argv_of(command);
        ::execvp(arguments[0], arguments.data());
        // As with mpirun, a bare name may also be a file here.
        if (errno == ENOENT && command[0].find('/') == std::string::npos)
            ::execv(arguments[0], arguments.data());
        const int cause = errno;
        os::write_all(report, fmt::format("cannot run {:?}: {}", command[0], std::strerror(cause))
                                  .substr(0, PIPE_BUF));
        if (cause == ENOENT) status = StartError::not_found;
    } catch (const std::exception& error) {
        os::write_all(report, std::string_view(error.what()).substr(0, PIPE_BUF));
    }
    ::_exit(status);
}

PeProcess::~PeProcess() {
    kill_group();
    if (running_) ::waitpid(pid_, nullptr, 0);
}

std::optional<int> PeProcess::reap() {
    int status = 0;
    if (!running_ || ::waitpid(pid_, &status, WNOHANG | WUNTRACED) != pid_) return std::nullopt;
    running_ = WIFSTOPPED(status);
    return status;
}

// Only while we have not reaped it is the number still this process's.
void PeProcess::signal(int number) const {
    if (running_ && ::kill(-pid_, number) != 0) ::kill(pid_, number);
}

void PeProcess::kill_group() {
    if (running_) ::kill(pid_, SIGKILL);
    lifeline_.write_end = {};
}

}  // namespace farside::launcher
