#pragma once

#include <array>
#include <atomic>
#include <string>

#include "base/log.hpp"

namespace farside {

// Warns once of each way in which an engine has become slower. Any thread may use it.
class Fallbacks {
  public:
    enum Kind : std::uint8_t {
        gpu_memory_is_copied,
        region_is_copied,
        buffer_is_copied,
        buffer_is_not_kept,
        key_is_lost,
        kinds,
    };

    explicit Fallbacks(std::string process) : process_(std::move(process)) {}

    // The text gives the cause and the remedy.
    template <typename... Args>
    void warn(Kind kind, fmt::format_string<Args...> format, Args&&... args) {
        if (!warned_.at(kind).exchange(true))
            log("warning: {}: {}", process_, fmt::format(format, std::forward<Args>(args)...));
    }

  private:
    const std::string process_;
    std::array<std::atomic<bool>, kinds> warned_{};
};

}  // namespace farside
