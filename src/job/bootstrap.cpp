#include "job/bootstrap.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "os/message_socket.hpp"

namespace farside::job {

Bootstrap::Bootstrap(const std::optional<Invitation>& invitation)
    : socket_(invitation ? invitation->accept() : os::Fd()),
      socket_id_(os::file_id(socket_.get())) {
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
