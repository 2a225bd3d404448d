#pragma once

#include <optional>

#include "base/codec.hpp"
#include "job/board.hpp"
#include "os/fd.hpp"

namespace farside::job {

// Some bytes from each PE, kept once for a whole host. They follow the board in its file, which
// grows only if there are any.
class Notes {
  public:
    Notes(const Board& board, os::Fd file)
        : board_(board), file_(std::move(file)), id_(os::file_id(file_.get())) {}

    // Others may read it after their next meeting.
    void post(int pe, ByteView note) const { board_.record(pe).note = add(note); }
    Blob read(int pe) const { return read(board_.record(pe).note); }

    // For bytes that are no PE's note.
    Slip add(ByteView bytes) const;
    Blob read(Slip slip) const;

  private:
    int checked_file() const;

    const Board& board_;
    os::Fd file_;
    std::optional<os::FileId> id_;
};

}  // namespace farside::job
