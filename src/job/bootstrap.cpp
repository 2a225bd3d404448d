#include "job/bootstrap.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "base/error.hpp"
#include "os/message_socket.hpp"

namespace farside::job {
namespace {

os::Fd take_inherited_socket() {
    char* const description = std::getenv(launch::socket_variable);
    if (description == nullptr || *description == '\0') return {};
    int fd = -1;
    char colon = 0;
    ino_t inode = 0;
    std::istringstream(description) >> fd >> colon >> inode;
    const std::optional<os::FileId> id = os::file_id(fd);
    if (!id || id->inode != inode) {
        throw Error(
            "{0}={1:?} names no open connection to oshrun; let wrappers pass descriptors on (in "
            "Python, close_fds=False), or unset {0} to run alone",
            launch::socket_variable, std::string_view(description));
    }
    // Programs that this PE starts are not PEs. Unlike unsetenv, this is safe among threads.
    *description = '\0';
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    return os::Fd(fd);
}

}  // namespace

bool Bootstrap::launched() {
    const char* const description = std::getenv(launch::socket_variable);
    return description != nullptr && *description != '\0';
}

Bootstrap::Bootstrap() : socket_(take_inherited_socket()), socket_id_(os::file_id(socket_.get())) {
    if (!socket_) {
        board_ = std::make_unique<Board>(Board::create(1, false).fd(), 1);
        return;
    }
    Answer answer = ask({.verb = launch::Verb::join}, {}, 2);
    pe_ = answer.reply.pe;
    board_ = std::make_unique<Board>(answer.files[0].get(), answer.reply.pes);
    // A wrapper may have moved us out of the process group that the launcher watches over.
    lifeline_ = std::move(answer.files[1]);
    os::kill_when_pipe_closes(lifeline_.get(), ::getpid());
}

void Bootstrap::publish(std::span<const int> files) const {
    if (pes() > 1) ask({.verb = launch::Verb::publish}, files, 0);
}

void Bootstrap::fetch(const std::function<void(int, std::span<const os::Fd>)>& visit) const {
    for (int first = 0; first < pes() && pes() > 1; first += launch::max_pes_per_fetch) {
        const int count = std::min(launch::max_pes_per_fetch, pes() - first);
        const Answer answer = ask({.verb = launch::Verb::fetch, .first = first, .count = count}, {},
                                  static_cast<std::size_t>(count) * launch::files_per_pe);
        std::span<const os::Fd> files = answer.files;
        for (int pe = first; pe < first + count; ++pe) {
            if (pe != pe_) visit(pe, files.first(launch::files_per_pe));
            files = files.subspan(launch::files_per_pe);
        }
    }
}

void Bootstrap::announce_verdict() const noexcept {
    const launch::Request request{.verb = launch::Verb::job_is_ending};
    if (connected()) ::send(socket_.get(), &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool Bootstrap::connected() const { return socket_ && os::file_id(socket_.get()) == socket_id_; }

Bootstrap::Answer Bootstrap::ask(launch::Request request, std::span<const int> files,
                                 std::size_t files_due) const {
    if (!connected()) throw Error("the program has closed its connection to oshrun; keep it open");
    Answer answer;
    std::optional<std::vector<os::Fd>> received;
    if (os::send_message(socket_.get(), launch::bytes_of(request), files)) {
        received = os::receive_message(socket_.get(), launch::bytes_of(answer.reply));
    }
    if (!received) throw Error("oshrun has gone");
    if (answer.reply.version != launch::version) {
        throw Error("oshrun speaks protocol {} and this library {}; use the oshrun built with it",
                    answer.reply.version, launch::version);
    }
    if (received->size() != files_due) throw Error("another PE left during start-up");
    answer.files = std::move(*received);
    return answer;
}

}  // namespace farside::job
