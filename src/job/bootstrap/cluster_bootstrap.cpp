// Start-up under a cluster's launcher. On each host the lowest PE makes the control block, and
// passes the files on.

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <map>
#include <thread>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "job/bootstrap/bootstrap.hpp"
#include "job/bootstrap/launch_protocol.hpp"
#include "job/bootstrap/placement.hpp"
#include "os/identity.hpp"
#include "os/net/message_socket.hpp"

namespace farside::job {
namespace {

struct Whereabouts {
    static constexpr Envelope envelope{"FSW", launch::version, "greeting of another PE"};

    os::HostId host;
    Blob socket;

    static bool valid() { return true; }
    static void fields(auto& self, auto& codec) { codec(self.host, self.socket); }
};

Blob pack(const JobConfig& merged) {
    const auto bytes = std::as_bytes(std::span(&merged, 1));
    return {bytes.begin(), bytes.end()};
}

JobConfig unpack(ByteView bytes) {
    JobConfig merged{};
    if (bytes.size() != sizeof merged) throw Error("the PEs use different builds of Farside");
    std::memcpy(&merged, bytes.data(), sizeof merged);
    return merged;
}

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
        const int posting =
            manager_->post(Whereabouts::envelope.pack(Whereabouts{host, listener.name}));
        for (const int pe : manager_->pes_on_node()) {
            const auto theirs =
                Whereabouts::envelope.unpack<Whereabouts>(manager_->get(pe, posting));
            if (theirs.host.machine == host.machine) ++on_this_machine;
            if (theirs.host == host && leader.empty()) leader = theirs.socket;
            if (theirs.host == host) neighbours_.push_back(pe);
        }
        const int placement =
            one_host() ? 0 : manager_->reduce(Placement::of(pe_, neighbours_), Placement::append);
        if (!leads()) {
            follow(leader);
            return;
        }
        const int pes = manager_->pes();
        const os::MemoryFile file = HostControlBlock::create(pes, on_this_machine > ::get_nprocs());
        open_control_block(file, pes);
        if (!one_host())
            Placement::read(manager_->get(0, placement),
                            {&control_block().host_of(0), static_cast<std::size_t>(pes)});
        lead(listener, file.fd());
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

    JobConfig agree(const JobConfig& of_this_host) override {
        if (one_host()) return of_this_host;
        const int posting = manager_->reduce(pack(of_this_host), [](Blob& earlier, ByteView later) {
            JobConfig merged = unpack(earlier);
            merged.merge(unpack(later));
            earlier = pack(merged);
        });
        return unpack(manager_->get(0, posting));
    }

    // If they cannot be read at need, the host's PEs share the work of reading them now.
    void post_note(ByteView note) override {
        notes_posting_ = manager_->post(note);
        if (manager_->answers_later()) return;
        const auto first = std::ranges::find(neighbours_, pe_) - neighbours_.begin();
        for (auto pe = static_cast<int>(first); pe < pes();
             pe += static_cast<int>(neighbours_.size()))
            notes_->post(pe, manager_->get(pe, notes_posting_));
    }
    Blob note_of(int pe) const override {
        return manager_->answers_later() ? manager_->get(pe, notes_posting_) : notes_->read(pe);
    }

    // The leader sees all, and the others see the leader.
    void notice_deaths() const override {
        for (const auto& [pe, link] : links_) {
            pollfd hang_up{link.get(), 0, 0};
            if (::poll(&hang_up, 1, 0) == 1) control_block().record(pe).exited = true;
        }
    }
    void announce_abort_status() const noexcept override {}
    bool launcher_reads_control_block() const override { return false; }

    // Not every launcher ends the job by itself when a process fails.
    void on_exit(int status) const noexcept override {
        PeRecord& mine = control_block().record(pe_);
        if (status != 0 && !mine.finalized()) {
            control_block().try_abort(
                {AbortStatus::Kind::failure, static_cast<std::uint8_t>(status)});
        }
        if (control_block().abort_status()) let_launcher_read_our_output();
        mine.exited = true;
        if (const std::optional<AbortStatus> abort_status = control_block().abort_status()) {
            let_neighbours_finish();
            // The other hosts need a moment to hear of it. The one that asked for an exit ends the
            // job itself, once its exit handlers have run.
            const bool asked_elsewhere = abort_status->kind == AbortStatus::Kind::requested &&
                                         control_block().abort_status_is_foreign();
            if (!one_host()) std::this_thread::sleep_for(asked_elsewhere ? 10'000ms : 500ms);
            manager_->abort(abort_status->status);
        }
        manager_->leave();
    }

  private:
    bool leads() const { return pe_ == neighbours_[0]; }
    bool one_host() const { return std::ssize(neighbours_) == manager_->pes(); }

    // The launcher may kill them without a warning. Those that wait in the library soon see the
    // abort status, and flush their files.
    void let_neighbours_finish() const noexcept {
        const Clock::time_point began = Clock::now();
        for (const int pe : neighbours_) {
            const PeRecord& theirs = control_block().record(pe);
            while (!theirs.exited &&
                   Clock::now() - began < (theirs.running_exit_handlers ? 10s : 1s)) {
                ::usleep(1000);
            }
        }
    }

    void lead(const os::Listener& listener, int control_block_file) {
        while (links_.size() + 1 < neighbours_.size()) {
            pollfd calling{listener.socket.get(), POLLIN, 0};
            constexpr int five_minutes = 300'000;
            if (::poll(&calling, 1, five_minutes) == 0) refuse_deserter();
            os::Fd link = listener.accept();
            // Any user can see the socket's name, and these files are all our memory.
            if (!link || os::credentials_of_peer(link.get()).uid != ::geteuid()) continue;
            const int pe = receive(link, 0).first;
            send(link, pe_, std::array{control_block_file});
            links_[pe] = std::move(link);
        }
    }

    void follow(ByteView leader) {
        os::Fd& link = links_[neighbours_[0]];
        while (!(link = os::connect_to(leader))) ::usleep(1000);
        send(link, pe_, {});
        open_control_block(std::move(receive(link, 1).second[0]), manager_->pes());
    }

    void pass_on(int owner, std::span<const int> files) const {
        for (const auto& [pe, link] : links_) {
            if (pe != owner) send(link, owner, files);
        }
    }

    std::unique_ptr<ProcessManager> manager_;
    std::map<int, os::Fd> links_;  // the leader's to all neighbours, or ours to the leader
    std::vector<int> my_files_;
    int notes_posting_ = 0;
};

}  // namespace

std::unique_ptr<Bootstrap> join_cluster(std::unique_ptr<ProcessManager> manager) {
    return std::make_unique<ClusterBootstrap>(std::move(manager));
}

}  // namespace farside::job
