#include "launcher/input_relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

namespace farside::launcher {

InputRelay::InputRelay()
    : nothing_(os::Fd::adopt(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null")) {
    if (::isatty(STDIN_FILENO) == 0) return;
    typed_ = os::make_pipe();
    stop_ = os::make_pipe();
}

InputRelay::~InputRelay() {
    stop_.write_end = {};
    if (thread_.joinable()) thread_.join();
}

int InputRelay::fd_for(int pe) const {
    if (pe != 0) return nothing_.get();
    return typed_.read_end ? typed_.read_end.get() : STDIN_FILENO;
}

void InputRelay::start() {
    if (!typed_.read_end) return;
    typed_.read_end = {};
    thread_ = std::thread([this] {
        run();
        typed_.write_end = {};
    });
}

void InputRelay::run() const {
    const auto wait_unless_stopped = [&](int fd, short events, int timeout_ms) {
        std::array<pollfd, 2> polled{{{fd, events, 0}, {stop_.read_end.get(), POLLIN, 0}}};
        ::poll(polled.data(), polled.size(), timeout_ms);
        return polled[1].revents == 0;
    };
    std::array<char, PIPE_BUF> buffer{};
    while (wait_unless_stopped(typed_.write_end.get(), POLLOUT, -1) &&
           wait_unless_stopped(STDIN_FILENO, POLLIN, -1)) {
        const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
        if (count < 0 && (errno == EIO || errno == EAGAIN || errno == EINTR)) {
            // We are in the background, and what is typed is for someone else.
            wait_unless_stopped(-1, 0, 200);
        } else if (count <= 0 || !os::write_all(typed_.write_end.get(),
                                                {buffer.data(), static_cast<std::size_t>(count)})) {
            return;
        }
    }
}

}  // namespace farside::launcher
