#pragma once

#include <optional>

#include "base/codec.hpp"
#include "job/bootstrap/control_block.hpp"
#include "os/fd.hpp"

namespace farside::job {

// Some bytes from each PE, kept once for a whole host. They follow the control block in its file,
// which grows only if there are any.
class Notes {
  public:
    Notes(const HostControlBlock& control_block, os::Fd file)
        : control_block_(control_block), file_(std::move(file)), id_(os::file_id(file_.get())) {}

    // Others may read it after their next meeting.
    void post(int pe, ByteView note) const { control_block_.record(pe).note = add(note); }
    Blob read(int pe) const { return read(control_block_.record(pe).note); }

    // For bytes that are no PE's note.
    NoteLocation add(ByteView bytes) const;
    Blob read(NoteLocation location) const;

  private:
    int checked_file() const;

    const HostControlBlock& control_block_;
    os::Fd file_;
    std::optional<os::FileId> id_;
};

}  // namespace farside::job
