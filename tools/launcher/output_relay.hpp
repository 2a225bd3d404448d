#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <thread>
#include <vector>

#include "launcher/line_merger.hpp"
#include "os/fd.hpp"

namespace farside::launcher {

// Copies the PEs' output to our own, in whole lines. It has a thread to itself, so that a slow
// reader cannot keep the launcher from ending the job.
class OutputRelay {
  public:
    OutputRelay();
    OutputRelay(const OutputRelay&) = delete;
    OutputRelay& operator=(const OutputRelay&) = delete;
    ~OutputRelay() { finish({}); }

    // Whether our output and our errors go to the same place.
    bool joined() const { return sinks_.size() == 1; }

    // Returns the write end of a new pipe that leads to STDOUT_FILENO or STDERR_FILENO. Each of its
    // lines gets the tag in front.
    os::Fd open_pipe(int destination, bool may_prompt, std::string tag = "");
    // After the last open_pipe and the last fork.
    void start();
    // Waits until every pipe is closed, but at most `grace`, then writes what is left.
    void finish(std::chrono::milliseconds grace);

    // After finish(): the errno that lost some output, or 0.
    int error() const;

  private:
    struct Sink {
        explicit Sink(int fd);
        int error = 0;
        LineMerger lines;
    };
    struct Source {
        os::Fd pipe;
        Sink* sink;
        std::size_t stream;
        std::string tag;
        bool line_is_open = false;

        std::string with_tags(std::string_view text);
        void close();
    };

    void run();
    bool relay_once(int timeout_ms);
    void read_from(Source& source);

    std::deque<Sink> sinks_;
    std::vector<Source> sources_;
    std::vector<char> buffer_;
    bool text_held_ = false;
    os::Pipe wake_;
    std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
    std::thread thread_;
};

}  // namespace farside::launcher
