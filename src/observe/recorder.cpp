#include "observe/recorder.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/log.hpp"

namespace farside {

Recorder::Recorder(const Settings& settings, std::string_view kind, int number)
    : name_(fmt::format("{} {}", kind, number)), number_(number), counts_(settings.stats) {
    if (settings.trace.empty()) return;
    file_.emplace(settings.trace)
        .append(fmt::format(",\n"
                            R"({{"name":"process_name","ph":"M","pid":{},"args":{{"name":"{}"}}}})",
                            number_, kind));
}

void Recorder::record(const Call& call) {
    const std::scoped_lock lock(mutex_);
    if (file_) trace(call);
    if (!counts_) return;
    by_operation_[call.operation].add(call.bytes, call.end - call.start);
    if (!call.peer.empty()) by_peer_[call.peer].add(call.bytes, call.end - call.start);
    if (call.mapped) mapped_.add(call.bytes, call.end - call.start);
}

void Recorder::trace(const Call& call) {
    const pid_t thread = ::gettid();
    Call& whole = run_.whole;
    if (run_.calls != 0 && thread == run_.thread && call.operation == whole.operation &&
        call.start - whole.end < 2us && call.end - whole.start < 1ms) {
        ++run_.calls;
        whole.bytes += call.bytes;
        whole.end = call.end;
        if (call.peer != whole.peer) whole.peer = "several";
        return;
    }
    end_run();
    run_ = {call, thread, 1};
    if (events_.size() >= 64 * KiB) write_events();
}

void Recorder::end_run() {
    if (run_.calls == 0 || !file_) return;
    const Call& call = run_.whole;
    const auto microseconds = [](Clock::duration time) { return in_seconds(time) * 1e6; };
    fmt::format_to(std::back_inserter(events_),
                   ",\n"
                   R"({{"name":"{}","ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},)"
                   R"("args":{{"calls":{},"bytes":{},"peer":"{}"}}}})",
                   call.operation, number_, run_.thread,
                   std::max(microseconds(call.start - file_->origin()), 0.0),
                   microseconds(call.end - call.start), std::exchange(run_.calls, 0), call.bytes,
                   call.peer);
}

void Recorder::write_events() {
    try {
        if (file_ && !events_.empty()) file_->append(std::exchange(events_, {}));
    } catch (const Error& error) {
        log("warning: {}: {}; its part of the trace ends here", name_, error.what());
        file_.reset();
    }
}

void Recorder::report() {
    const std::scoped_lock lock(mutex_);
    end_run();
    write_events();
    for (const auto& [operation, tally] : std::exchange(by_operation_, {}))
        log("{}: stats: {}: {}", name_, operation, tally.text());
    for (const auto& [peer, tally] : std::exchange(by_peer_, {}))
        log("{}: stats: with {}: {}", name_, peer, tally.text());
    if (mapped_.calls != 0)
        log("{}: stats: mapped memory: {}", name_, std::exchange(mapped_, {}).text());
}

}  // namespace farside
