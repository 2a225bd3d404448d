#pragma once

#include <fcntl.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/codec.hpp"
#include "job/bootstrap/control_block.hpp"
#include "job/bootstrap/invitation.hpp"
#include "job/bootstrap/notes.hpp"
#include "job/bootstrap/process_manager.hpp"
#include "os/fd.hpp"

namespace farside::job {

// This process's place in its job. It outlasts finalization, because a program may initialise
// again. What one PE offers, the others may take after their next meeting on the control block.
class Bootstrap {
  public:
    Bootstrap() = default;
    Bootstrap(const Bootstrap&) = delete;
    Bootstrap& operator=(const Bootstrap&) = delete;
    virtual ~Bootstrap() = default;

    int pe() const { return pe_; }
    int pes() const { return control_block().pes(); }
    // Only the records of our neighbours are live.
    const HostControlBlock& control_block() const { return *control_block_; }
    const Notes& notes() const { return *notes_; }
    // The PEs on this host, in order, with this one.
    const std::vector<int>& neighbours() const { return neighbours_; }
    bool is_neighbour(int pe) const { return std::ranges::binary_search(neighbours_, pe); }

    // Offers launch::files_per_pe files to the neighbours. An empty list withdraws them.
    virtual void publish(std::span<const int> files) = 0;
    using VisitFiles = std::function<void(int pe, std::span<const os::Fd> files)>;
    // Collective. Visits the files of every other neighbour.
    virtual void fetch(const VisitFiles& visit) = 0;

    // Collective. Sums up all hosts' configs.
    virtual JobConfig agree(const JobConfig& of_this_host) = 0;

    // Collective. Offers some bytes to all PEs.
    virtual void post_note(ByteView note) { notes_->post(pe_, note); }
    // Any thread may call this, at any time after that.
    virtual Blob note_of(int pe) const { return notes_->read(pe); }

    // Puts on the control block the neighbours that have been killed, where no launcher does.
    virtual void notice_deaths() const {}
    // Has the launcher act on the control block's abort status now, if it can without killing us.
    virtual void announce_abort_status() const noexcept = 0;
    // Whether the launcher puts an abort status on every control block before it ends the job.
    virtual bool launcher_reads_control_block() const = 0;
    // This process's last word.
    virtual void on_exit(int status) const noexcept = 0;

  protected:
    void open_control_block(const os::MemoryFile& file, int pes) {
        open_control_block(
            os::Fd::adopt(::fcntl(file.fd(), F_DUPFD_CLOEXEC, 3), "share the job's control block"),
            pes);
    }
    void open_control_block(os::Fd file, int pes) {
        control_block_ = std::make_unique<HostControlBlock>(file.get(), pes);
        notes_ = std::make_unique<Notes>(*control_block_, std::move(file));
    }

    int pe_ = 0;
    std::unique_ptr<HostControlBlock> control_block_;
    std::unique_ptr<Notes> notes_;
    std::vector<int> neighbours_;
};

// Joins the job of the oshrun that started us. Without an invitation, this is a job of one PE.
std::unique_ptr<Bootstrap> join_oshrun(const std::optional<Invitation>& invitation);

// Collective. Joins a job that a cluster's launcher started.
std::unique_ptr<Bootstrap> join_cluster(std::unique_ptr<ProcessManager> manager);

}  // namespace farside::job
