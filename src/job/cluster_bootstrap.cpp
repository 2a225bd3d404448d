// Start-up under a cluster's launcher. On each host the lowest PE makes the board, and passes the
// files on.

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <map>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "job/bootstrap.hpp"
#include "job/launch_protocol.hpp"
#include "os/identity.hpp"
#include "os/message_socket.hpp"

namespace farside::job {
namespace {

struct Whereabouts {
    static constexpr Envelope envelope{"FSW", launch::version, "greeting of another PE"};

    os::HostId host;
    Blob socket;

    static bool valid() { return true; }
    static void fields(auto& self, auto& codec) { codec(self.host, self.socket); }
};

[[noreturn]] void refuse_deserter() { throw Error("another PE left during start-up"); }

// Every message between neighbours is a PE's number and some files.
void send(const os::Fd& socket, int pe, std::span<const int> files) {
    if (!os::send_message(socket.get(), launch::bytes_of(pe), files)) refuse_deserter();
}

std::pair<int, std::vector<os::Fd>> receive(const os::Fd& socket, std::size_t files_due) {
    int pe = 0;
    auto files = os::receive_message(socket.get(), launch::bytes_of(pe));
    if (!files || files->size() != files_due) refuse_deserter();
    return {pe, std::move(*files)};
}

// Hydra drops whatever is still in the pipes when it is asked to abort.
void let_launcher_read_our_output() noexcept {
    const Clock::time_point deadline = Clock::now() + 1s;
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
        struct stat status{};
        if (::fstat(stream, &status) != 0 || !S_ISFIFO(status.st_mode)) continue;
        for (int unread = 0;
             ::ioctl(stream, FIONREAD, &unread) == 0 && unread > 0 && Clock::now() < deadline;) {
            ::usleep(1000);
        }
    }
}

class ClusterBootstrap final : public Bootstrap {
  public:
    explicit ClusterBootstrap(std::unique_ptr<ProcessManager> manager)
        : manager_(std::move(manager)) {
        pe_ = manager_->pe();
        const os::Listener listener = os::Listener::open();
        const os::HostId host = os::HostId::of_this_thread();
        Blob leader;
        int on_this_machine = 0;
        int pes = 0;
        for (const Blob& bytes :
             manager_->all_gather(Whereabouts::envelope.pack(Whereabouts{host, listener.name}))) {
            const auto theirs = Whereabouts::envelope.unpack<Whereabouts>(bytes);
            if (theirs.host.machine == host.machine) ++on_this_machine;
            if (theirs.host == host && leader.empty()) leader = theirs.socket;
            if (theirs.host == host) neighbours_.push_back(pes);
            ++pes;
        }
        if (leads()) {
            lead(listener, pes, on_this_machine > ::get_nprocs());
        } else {
            follow(leader, pes);
        }
    }

    void publish(std::span<const int> files) override {
        my_files_.assign(files.begin(), files.end());
        if (!leads() && !files.empty()) send(links_.at(neighbours_[0]), pe_, files);
    }

    void fetch(const VisitFiles& visit) override {
        if (!leads()) {
            for (std::size_t i = 1; i < neighbours_.size(); ++i) {
                const auto [pe, files] = receive(links_.at(neighbours_[0]), launch::files_per_pe);
                visit(pe, files);
            }
            return;
        }
        pass_on(pe_, my_files_);
        for (const auto& [pe, link] : links_) {
            const std::vector<os::Fd> files = receive(link, launch::files_per_pe).second;
            pass_on(pe, std::array{files[0].get(), files[1].get()});
            visit(pe, files);
        }
    }

    std::vector<Card> cards() override {
        std::vector<Card> all;
        for (const Blob& bytes : manager_->all_gather(launch::bytes_of(board().record(pe_).card))) {
            if (bytes.size() != sizeof(Card))
                throw Error("the PEs use different builds of Farside");
            std::memcpy(&all.emplace_back(), bytes.data(), sizeof(Card));
        }
        return all;
    }

    void post_note(ByteView note) override { note_.assign(note.begin(), note.end()); }
    std::vector<Blob> notes() override { return manager_->all_gather(note_); }

    void announce_verdict() const noexcept override {}
    bool launcher_reads_board() const override { return false; }

    // Not every launcher ends the job by itself when a process fails.
    void on_exit(int status) const noexcept override {
        PeRecord& mine = board().record(pe_);
        if (status != 0 && !mine.finalized()) {
            board().give({Verdict::Kind::failure, static_cast<std::uint8_t>(status)});
        }
        if (board().verdict()) let_launcher_read_our_output();
        mine.exited = true;
        if (const std::optional<Verdict> verdict = board().verdict()) {
            let_neighbours_finish();
            manager_->abort(verdict->status);
        }
        manager_->leave();
    }

  private:
    bool leads() const { return pe_ == neighbours_[0]; }

    // The launcher may kill them without a warning. Those that wait in the library soon see the
    // verdict, and flush their files.
    void let_neighbours_finish() const noexcept {
        const Clock::time_point began = Clock::now();
        for (const int pe : neighbours_) {
            const PeRecord& theirs = board().record(pe);
            while (!theirs.exited &&
                   Clock::now() - began < (theirs.running_exit_handlers ? 10s : 1s)) {
                ::usleep(1000);
            }
        }
    }

    void lead(const os::Listener& listener, int pes, bool crowded) {
        const os::MemoryFile file = Board::create(pes, crowded);
        board_ = std::make_unique<Board>(file.fd(), pes);
        while (links_.size() + 1 < neighbours_.size()) {
            pollfd calling{listener.socket.get(), POLLIN, 0};
            ::poll(&calling, 1, -1);
            os::Fd link = listener.accept();
            // Any user can see the socket's name, and these files are all our memory.
            if (!link || os::credentials_of_peer(link.get()).uid != ::geteuid()) continue;
            const int pe = receive(link, 0).first;
            send(link, pe_, std::array{file.fd()});
            links_[pe] = std::move(link);
        }
    }

    void follow(ByteView leader, int pes) {
        os::Fd& link = links_[neighbours_[0]];
        while (!(link = os::connect_to(leader))) ::usleep(1000);
        send(link, pe_, {});
        board_ = std::make_unique<Board>(receive(link, 1).second[0].get(), pes);
    }

    void pass_on(int owner, std::span<const int> files) const {
        for (const auto& [pe, link] : links_) {
            if (pe != owner) send(link, owner, files);
        }
    }

    std::unique_ptr<ProcessManager> manager_;
    std::map<int, os::Fd> links_;  // the leader's to all neighbours, or ours to the leader
    std::vector<int> my_files_;
    Blob note_;
};

}  // namespace

std::unique_ptr<Bootstrap> join_cluster(std::unique_ptr<ProcessManager> manager) {
    return std::make_unique<ClusterBootstrap>(std::move(manager));
}

}  // namespace farside::job
