#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace farside {

// Writes "farside: TEXT\n" to standard error in one piece, so that processes do not interleave.
void log_line(std::string_view text);
// From now on the text goes there instead, from any thread.
void redirect_log(void (*sink)(std::string_view text));

template <typename... Args>
void log(fmt::format_string<Args...> format, Args&&... args) {
    log_line(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace farside
