#include "observe/trace_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <charconv>

#include "base/error.hpp"

namespace farside {
namespace {

constexpr std::string_view signature = R"([{"name":"farside_trace","ph":"M","pid":0,"args":{)";
constexpr std::string_view before_origin = R"("version":1,"began_ns":")";
constexpr std::string_view ending = "\n]\n";

// Locks on these two bytes say that a process has the file open, and that it is writing.
constexpr off_t presence = 0;
constexpr off_t turn = 1;

bool set_lock(int file, int command, short type, off_t byte) {
    const flock lock{type, SEEK_SET, byte, 1, 0};
    return TEMP_FAILURE_RETRY(::fcntl(file, command, &lock)) == 0;
}

}  // namespace

class TraceFile::Turn {
  public:
    explicit Turn(const TraceFile& trace) : file_(trace.file_.get()) {
        if (!set_lock(file_, F_OFD_SETLKW, F_WRLCK, turn))
            throw_errno("lock the trace {:?}, which needs a file system with locks", trace.path_);
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { set_lock(file_, F_OFD_SETLK, F_UNLCK, turn); }

  private:
    int file_;
};

TraceFile::TraceFile(const std::string& path)
    : path_(path),
      file_(os::Fd::adopt(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666),
                          fmt::format("open FARSIDE_TRACE={:?}", path))) {
    const Turn mine(*this);
    std::string start(signature.size() + before_origin.size() + 20, '\0');
    const ssize_t found = ::pread(file_.get(), start.data(), start.size(), 0);
    if (found != 0 && !start.starts_with(signature)) {
        throw Error("FARSIDE_TRACE={:?} exists, and is no trace; remove it, or name another file",
                    path);
    }
    const std::int64_t now = std::chrono::system_clock::now().time_since_epoch() / 1ns;
    std::int64_t began = now;
    if (set_lock(file_.get(), F_OFD_SETLK, F_WRLCK, presence) || found == 0) {
        const std::string head =
            fmt::format("{}{}{}\"}}}}{}", signature, before_origin, now, ending);
        if (::ftruncate(file_.get(), 0) != 0 || !os::write_all(file_.get(), head))
            throw_errno("write the trace {:?}", path);
    } else {
        std::from_chars(&start[signature.size() + before_origin.size()], &start.back(), began);
    }
    set_lock(file_.get(), F_OFD_SETLK, F_RDLCK, presence);
    origin_ = Clock::time_point(
        Clock::now().time_since_epoch() -
        (std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(began)));
}

void TraceFile::append(std::string events) const {
    const Turn mine(*this);
    const off_t end = ::lseek(file_.get(), -std::ssize(ending), SEEK_END);
    if (end >= 0 && os::write_all(file_.get(), events += ending)) return;
    const int cause = errno;
    if (end >= 0 && ::ftruncate(file_.get(), end) == 0 &&
        ::lseek(file_.get(), end, SEEK_SET) == end)
        os::write_all(file_.get(), ending);
    errno = cause;
    throw_errno("write the trace {:?}", path_);
}

}  // namespace farside
