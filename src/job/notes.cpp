#include "job/notes.hpp"

#include <unistd.h>

#include "base/error.hpp"

namespace farside::job {

void Notes::post(int pe, ByteView note) const {
    PeRecord& record = board_.record(pe);
    record.note_offset = Board::size_for(board_.pes()) + board_.note_bytes().fetch_add(note.size());
    record.note_bytes = note.size();
    if (::pwrite(checked_file(), note.data(), note.size(),
                 static_cast<off_t>(record.note_offset)) != std::ssize(note)) {
        throw_errno("write to the job's board");
    }
}

Blob Notes::read(int pe) const {
    const PeRecord& record = board_.record(pe);
    Blob note(record.note_bytes);
    if (::pread(checked_file(), note.data(), note.size(), static_cast<off_t>(record.note_offset)) !=
        std::ssize(note)) {
        throw_errno("read the job's board");
    }
    return note;
}

int Notes::checked_file() const {
    if (os::file_id(file_.get()) != id_)
        throw Error("the program has closed a descriptor of the library's; keep it open");
    return file_.get();
}

}  // namespace farside::job
