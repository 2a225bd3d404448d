#include "launcher/signals.hpp"

#include <sys/signalfd.h>
#include <unistd.h>

namespace farside::launcher {

Signals::Signals() {
    ::sigemptyset(&caught_);
    // A shell ignores SIGINT for a command in the background, but the job should still obey it.
    for (const int number :
         {SIGCHLD, SIGALRM, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT}) {
        std::signal(number, SIG_DFL);
        ::sigaddset(&caught_, number);
    }
    struct sigaction hangup{};
    ::sigaction(SIGHUP, nullptr, &hangup);
    if (hangup.sa_handler != SIG_IGN) ::sigaddset(&caught_, SIGHUP);  // respects nohup

    // Blocking these two turns them into the errors EPIPE and EIO.
    sigset_t blocked = caught_;
    ::sigaddset(&blocked, SIGPIPE);
    ::sigaddset(&blocked, SIGTTIN);
    ::pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    fd_ = os::Fd::adopt(::signalfd(-1, &caught_, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals");
}

std::optional<int> Signals::next() const {
    signalfd_siginfo info{};
    if (::read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
    return static_cast<int>(info.ssi_signo);
}

void Signals::release() const { ::pthread_sigmask(SIG_UNBLOCK, &caught_, nullptr); }

}  // namespace farside::launcher
