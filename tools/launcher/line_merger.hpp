#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "base/clock.hpp"

namespace farside::launcher {

// Merges several streams of text into one without mixing their lines.
//
// An unfinished line is held back, unless it may be a prompt, is very long, or is the end of its
// stream. Once it is shown, the other streams wait for its end. If they have to wait too long, or
// it has none, a newline is put in. A lone stream thus comes out exactly as it went in.
class LineMerger {
  public:
    static constexpr std::chrono::milliseconds prompt_delay{100};
    static constexpr std::chrono::seconds patience{10};
    static constexpr std::size_t most_held = 16 * MiB;  // for each stream

    explicit LineMerger(std::function<void(std::string_view)> write) : write_(std::move(write)) {}

    std::size_t add_stream(bool may_prompt);
    void append(std::size_t stream, std::string_view text, Clock::time_point now);
    void close(std::size_t stream) { streams_[stream].closed = true; }

    // Writes what is due. Returns whether more may fall due without further input.
    bool flush(Clock::time_point now);

  private:
    struct Stream {
        bool may_prompt = false;
        bool closed = false;
        std::string held;
        std::size_t whole_lines = 0;  // bytes of `held`
        Clock::time_point line_began;

        bool tail_is_due(Clock::time_point now) const;
    };

    void show(Stream& stream, std::size_t bytes);
    bool end_open_line(Stream& open, Clock::time_point now);

    std::function<void(std::string_view)> write_;
    std::vector<Stream> streams_;
    std::optional<std::size_t> open_line_;  // the stream whose unfinished line is showing
    std::optional<Clock::time_point> others_waiting_since_;
};

}  // namespace farside::launcher
