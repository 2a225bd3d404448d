#include "launcher/output_relay.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace farside::launcher {

OutputRelay::Sink::Sink(int fd)
    : lines([this, fd](std::string_view text) {
          if (error == 0 && !os::write_all(fd, text)) error = errno;
      }) {}

void OutputRelay::Source::close() {
    pipe = {};
    sink->lines.close(stream);
}

std::string OutputRelay::Source::with_tags(std::string_view text) {
    std::string tagged;
    for (const char letter : text) {
        if (!std::exchange(line_is_open, letter != '\n')) tagged += tag;
        tagged += letter;
    }
    return tagged;
}

// One read empties even the largest pipe.
OutputRelay::OutputRelay() : buffer_(MiB), wake_(os::make_pipe()) {
    sinks_.emplace_back(STDOUT_FILENO);
    if (os::file_id(STDOUT_FILENO) != os::file_id(STDERR_FILENO))
        sinks_.emplace_back(STDERR_FILENO);
}

os::Fd OutputRelay::open_pipe(int destination, bool may_prompt, std::string tag) {
    Sink& sink = destination == STDOUT_FILENO ? sinks_.front() : sinks_.back();
    os::Pipe pipe = os::make_pipe();
    sources_.push_back(
        {std::move(pipe.read_end), &sink, sink.lines.add_stream(may_prompt), std::move(tag)});
    return std::move(pipe.write_end);
}

void OutputRelay::start() {
    thread_ = std::thread([this] { run(); });
}

void OutputRelay::finish(std::chrono::milliseconds grace) {
    if (!thread_.joinable()) return;
    deadline_ = Clock::now() + grace;
    wake_.write_end = {};
    thread_.join();
}

int OutputRelay::error() const {
    return sinks_.front().error != 0 ? sinks_.front().error : sinks_.back().error;
}

void OutputRelay::run() {
    constexpr int tick_ms = 20;
    while (Clock::now() < deadline_.load() &&
           relay_once(text_held_ || !wake_.read_end ? tick_ms : -1)) {
    }
    relay_once(0);
    for (Source& source : sources_) source.close();
    for (Sink& sink : sinks_) sink.lines.flush(Clock::now());
}

bool OutputRelay::relay_once(int timeout_ms) {
    std::vector<pollfd> polled;
    polled.reserve(sources_.size() + 1);
    for (const Source& source : sources_) polled.push_back({source.pipe.get(), POLLIN, 0});
    polled.push_back({wake_.read_end.get(), POLLIN, 0});
    ::poll(polled.data(), polled.size(), timeout_ms);

    if (polled.back().revents != 0) wake_.read_end = {};
    for (std::size_t i = 0; i < sources_.size(); ++i) {
        if (polled[i].revents != 0) read_from(sources_[i]);
    }
    text_held_ = false;
    for (Sink& sink : sinks_) text_held_ = sink.lines.flush(Clock::now()) || text_held_;
    // When our reader goes, as `head` does, the PEs find out as they would in a pipeline.
    for (Source& source : sources_) {
        if (source.sink->error == EPIPE) source.close();
    }
    return std::ranges::any_of(sources_,
                               [](const Source& source) { return static_cast<bool>(source.pipe); });
}

void OutputRelay::read_from(Source& source) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::read(source.pipe.get(), buffer_.data(), buffer_.size()));
    if (count <= 0) {
        source.close();
        return;
    }
    const std::string_view text(buffer_.data(), static_cast<std::size_t>(count));
    source.sink->lines.append(source.stream, source.tag.empty() ? text : source.with_tags(text),
                              Clock::now());
}

}  // namespace farside::launcher
