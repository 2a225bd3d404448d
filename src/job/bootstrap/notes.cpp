#include "job/bootstrap/notes.hpp"

#include <unistd.h>

#include "base/error.hpp"

namespace farside::job {

NoteLocation Notes::add(ByteView bytes) const {
    const std::size_t offset = HostControlBlock::size_for(control_block_.pes()) +
                               control_block_.note_bytes().fetch_add(bytes.size());
    if (::pwrite(checked_file(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) !=
        std::ssize(bytes)) {
        throw_errno("write to the job's control block");
    }
    return {offset, bytes.size()};
}

Blob Notes::read(NoteLocation location) const {
    Blob bytes(location.bytes);
    if (::pread(checked_file(), bytes.data(), bytes.size(), static_cast<off_t>(location.offset)) !=
        std::ssize(bytes)) {
        throw_errno("read the job's control block");
    }
    return bytes;
}

int Notes::checked_file() const {
    if (os::file_id(file_.get()) != id_)
        throw Error("the program has closed a descriptor of the library's; keep it open");
    return file_.get();
}

}  // namespace farside::job
