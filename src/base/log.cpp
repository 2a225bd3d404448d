#include "base/log.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string>

namespace farside {
namespace {

constinit std::atomic<void (*)(std::string_view)> log_sink = nullptr;

}  // namespace

void redirect_log(void (*sink)(std::string_view text)) { log_sink = sink; }

void log_line(std::string_view text) {
    if (const auto sink = log_sink.load()) {
        sink(text);
        return;
    }
    // Not stdio: another thread may hold the stream's lock while the job is failing.
    const std::string line = fmt::format("farside: {}\n", text);
    while (::write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
    }
}

}  // namespace farside
