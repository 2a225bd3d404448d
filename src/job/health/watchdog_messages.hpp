#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "job/health/activity.hpp"
#include "job/network.hpp"

namespace farside::job {

// What one Watchdog tells another.
struct WatchdogMessage {
    enum class Kind : std::uint8_t { abort_status, warning, question };

    Kind kind = Kind::abort_status;
    std::uint64_t number = 0;  // of the rail in a warning, or of a question
    AbortStatus abort_status{};
    std::string text;
    int sender = 0;

    static void fields(auto& self, auto& codec) {
        codec(self.kind, self.number, self.abort_status.kind, self.abort_status.status, self.text,
              self.sender);
    }
};

// The messages between Watchdogs. Unlike a Channel it waits only as long as it is told to, and
// outlasts any failure.
class WatchdogMessages {
  public:
    WatchdogMessages(Network& network, int pe);

    // Returns when they have arrived, or after `patience`. A long text is cut short.
    void send(std::span<const int> pes, WatchdogMessage message,
              Clock::duration patience = {}) const;
    std::optional<WatchdogMessage> take() const;

    void answer(const WatchdogMessage& question, const std::vector<Activity>& activities) const;
    // Nothing until that PE's answer to that question has come.
    std::optional<std::vector<Activity>> take_answer(int pe, std::uint64_t question) const;

  private:
    rma::Ticket post(int pe, std::uint64_t box, ByteView bytes) const;

    Network& network_;
    int pe_;
    std::shared_ptr<rma::Stream> stream_;  // without a fence, one PE's loss cancels nothing
};

}  // namespace farside::job
