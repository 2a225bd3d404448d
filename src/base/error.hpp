#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <farside/types.hpp>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace farside {

// What the engine throws. The text names the cause and the remedy; a front end adds the routine.
class Error : public std::runtime_error {
  public:
    template <typename... Args>
    explicit Error(fmt::format_string<Args...> format, Args&&... args)
        : Error(Fault::invalid_argument, format, std::forward<Args>(args)...) {}

    template <typename... Args>
    Error(Fault fault, fmt::format_string<Args...> format, Args&&... args)
        : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), fault_(fault) {}

    explicit Error(const Status& status)
        : std::runtime_error(status.message), fault_(status.fault) {}

    Fault fault() const { return fault_; }
    Status status() const { return {fault_, what()}; }

  private:
    Fault fault_;
};

// Reports the system call that has just failed.
template <typename... Args>
[[noreturn]] void throw_errno(fmt::format_string<Args...> attempt, Args&&... args) {
    const int cause = errno;
    throw Error(
        Fault::no_resources, "cannot {}: {}{}", fmt::format(attempt, std::forward<Args>(args)...),
        std::generic_category().message(cause), cause == EMFILE ? "; raise `ulimit -n`" : "");
}

}  // namespace farside
