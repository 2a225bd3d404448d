// Start-up under oshrun, which has made the control block and passes the files on.

#include <sys/socket.h>
#include <unistd.h>

#include <numeric>

#include "base/error.hpp"
#include "job/bootstrap/bootstrap.hpp"
#include "job/bootstrap/launch_protocol.hpp"
#include "os/net/message_socket.hpp"

namespace farside::job {
namespace {

class OshrunBootstrap final : public Bootstrap {
  public:
    explicit OshrunBootstrap(const std::optional<Invitation>& invitation)
        : socket_(invitation ? invitation->accept() : os::Fd()),
          socket_id_(os::file_id(socket_.get())) {
        if (socket_) {
            join();
        } else {
            open_control_block(HostControlBlock::create(1, false), 1);
        }
        neighbours_.resize(static_cast<std::size_t>(pes()));
        std::iota(neighbours_.begin(), neighbours_.end(), 0);
    }

    void publish(std::span<const int> files) override {
        if (pes() > 1) ask({.verb = launch::Verb::publish}, files, 0);
    }

    void fetch(const VisitFiles& visit) override {
        for (int first = 0; first < pes() && pes() > 1; first += launch::max_pes_per_fetch) {
            const int count = std::min(launch::max_pes_per_fetch, pes() - first);
            const Answer answer = ask({.verb = launch::Verb::fetch, .first = first, .count = count},
                                      {}, static_cast<std::size_t>(count) * launch::files_per_pe);
            std::span<const os::Fd> files = answer.files;
            for (int pe = first; pe < first + count; ++pe) {
                if (pe != pe_) visit(pe, files.first(launch::files_per_pe));
                files = files.subspan(launch::files_per_pe);
            }
        }
    }

    JobConfig agree(const JobConfig& of_this_host) override { return of_this_host; }

    void announce_abort_status() const noexcept override {
        const launch::Request request{.verb = launch::Verb::job_is_ending};
        if (connected())
            ::send(socket_.get(), &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    bool launcher_reads_control_block() const override { return true; }
    void on_exit(int /*status*/) const noexcept override {}

  private:
    struct Answer {
        launch::Reply reply;
        std::vector<os::Fd> files;
    };

    void join() {
        Answer answer = ask({.verb = launch::Verb::join}, {}, 2);
        pe_ = answer.reply.pe;
        open_control_block(std::move(answer.files[0]), answer.reply.pes);
        // A wrapper may have moved us out of the process group that the launcher watches over.
        lifeline_ = std::move(answer.files[1]);
        os::kill_when_pipe_closes(lifeline_.get(), ::getpid());
    }

    bool connected() const { return socket_ && os::file_id(socket_.get()) == socket_id_; }

    Answer ask(launch::Request request, std::span<const int> files, std::size_t files_due) const {
        if (!connected())
            throw Error("the program has closed its connection to oshrun; keep it open");
        Answer answer;
        std::optional<std::vector<os::Fd>> received;
        if (os::send_message(socket_.get(), launch::bytes_of(request), files)) {
            received = os::receive_message(socket_.get(), launch::bytes_of(answer.reply));
        }
        if (!received) throw Error("oshrun has gone");
        if (answer.reply.version != launch::version) {
            throw Error(
                "oshrun speaks protocol {} and this library {}; use the oshrun built with it",
                answer.reply.version, launch::version);
        }
        if (received->size() != files_due) throw Error("another PE left during start-up");
        answer.files = std::move(*received);
        return answer;
    }

    os::Fd socket_;
    std::optional<os::FileId> socket_id_;
    os::Fd lifeline_;
};

}  // namespace

std::unique_ptr<Bootstrap> join_oshrun(const std::optional<Invitation>& invitation) {
    return std::make_unique<OshrunBootstrap>(invitation);
}

}  // namespace farside::job
