#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "os/fd.hpp"

namespace farside {

// A JSON array of trace events, which any number of processes add to. It is whole after each
// addition. The first to open it, while nobody else has it open, starts it afresh.
class TraceFile {
  public:
    // Throws if it cannot be written, or holds something else.
    explicit TraceFile(const std::string& path);

    // When the trace began, by our clock.
    Clock::time_point origin() const { return origin_; }
    // Each event follows ",\n". Throws if that fails.
    void append(std::string events) const;

  private:
    class Turn;

    std::string path_;
    os::Fd file_;
    Clock::time_point origin_;
};

}  // namespace farside
