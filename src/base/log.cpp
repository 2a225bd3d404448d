#include "base/log.hpp"

#include <unistd.h>

#include <cerrno>
#include <string>

namespace farside {

void log_line(std::string_view text) {
    // Not stdio: another thread may hold the stream's lock while the job is failing.
    const std::string line = fmt::format("farside: {}\n", text);
    while (::write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
    }
}

}  // namespace farside
