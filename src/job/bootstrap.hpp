#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "job/board.hpp"
#include "job/invitation.hpp"
#include "job/launch_protocol.hpp"
#include "os/fd.hpp"

namespace farside::job {

// This process's place in its job. It outlasts finalization, because a program may initialise
// again.
class Bootstrap {
  public:
    // Joins the job of the oshrun that started us. Without one, this is a job of one PE.
    explicit Bootstrap(const std::optional<Invitation>& invitation);

    int pe() const { return pe_; }
    int pes() const { return board().pes(); }
    const Board& board() const { return *board_; }

    // Offers launch::files_per_pe files to the other PEs. An empty list withdraws them.
    void publish(std::span<const int> files) const;
    // Visits the files of every other PE. All must have published.
    void fetch(const std::function<void(int pe, std::span<const os::Fd> files)>& visit) const;

    // Has the launcher act on the board's verdict now, and not only when this process has exited.
    void announce_verdict() const noexcept;

  private:
    struct Answer {
        launch::Reply reply;
        std::vector<os::Fd> files;
    };
    Answer ask(launch::Request request, std::span<const int> files, std::size_t files_due) const;
    bool connected() const;

    os::Fd socket_;
    std::optional<os::FileId> socket_id_;
    os::Fd lifeline_;
    int pe_ = 0;
    std::unique_ptr<Board> board_;
};

}  // namespace farside::job
