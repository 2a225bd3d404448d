#pragma once

#include <vector>

#include "job/bootstrap/control_block.hpp"
#include "job/bootstrap/launch_protocol.hpp"
#include "os/fd.hpp"
#include "os/memory/memory_file.hpp"

namespace farside::launcher {

// The launcher's side of job/launch_protocol.hpp: it owns the control block, and passes descriptors
// between PEs.
class Rendezvous {
  public:
    Rendezvous(int pes, bool crowded);

    const job::HostControlBlock& control_block() const { return control_block_; }

    // Returns the socket that this PE inherits.
    os::Fd connect(int pe);
    // Our end of it, or -1 once it is closed.
    int socket(int pe) const { return link(pe).socket.get(); }
    // Answers one request. The socket must be readable.
    void serve(int pe);

    // Readable once the process that joined as this PE has ended, or -1. Then call note_ended().
    int watch(int pe) const { return link(pe).watch.get(); }
    void note_ended(int pe);

    // Kills every process that has joined.
    void cut_lifelines() { lifelines_.clear(); }

  private:
    struct Link {
        os::Fd socket;
        std::vector<os::Fd> files;
        os::Fd lifeline;  // the end that the joined process has too
        os::Fd watch;
    };
    const Link& link(int pe) const { return links_[static_cast<std::size_t>(pe)]; }
    std::vector<int> files_of(int first, int count) const;

    os::MemoryFile control_block_file_;
    job::HostControlBlock control_block_;
    std::vector<Link> links_;
    std::vector<os::Fd> lifelines_;
};

}  // namespace farside::launcher
