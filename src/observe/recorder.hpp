#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/settings.hpp"
#include "observe/tally.hpp"
#include "observe/trace_file.hpp"

namespace farside {

// Keeps a process's calls for FARSIDE_STATS and FARSIDE_TRACE. Any thread may use it.
class Recorder {
  public:
    struct Call {
        std::string_view operation;  // a literal
        std::string peer;            // empty if it has none
        bool mapped = false;         // that peer's memory is
        std::size_t bytes = 0;
        Clock::time_point start;
        Clock::time_point end;
    };

    static bool is_wanted(const Settings& settings) {
        return settings.stats || !settings.trace.empty();
    }
    // Such as "PE" and 3, which Perfetto shows side by side.
    Recorder(const Settings& settings, std::string_view kind, int number);

    void record(const Call& call);
    // Prints the figures and starts them again, and writes out the trace.
    void report();

  private:
    // "PE 9" comes before "PE 10".
    struct ShorterFirst {
        bool operator()(const std::string& one, const std::string& other) const {
            return one.size() != other.size() ? one.size() < other.size() : one < other;
        }
    };
    // Like calls that follow hard on each other make one event.
    struct Run {
        Call whole;
        pid_t thread = 0;
        std::size_t calls = 0;
    };

    void trace(const Call& call);
    void end_run();
    void write_events();

    const std::string name_;
    const int number_;
    const bool counts_;
    std::mutex mutex_;
    std::map<std::string_view, Tally> by_operation_;
    std::map<std::string, Tally, ShorterFirst> by_peer_;
    Tally mapped_;
    std::optional<TraceFile> file_;
    Run run_;
    std::string events_;
};

}  // namespace farside
