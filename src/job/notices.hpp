#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "job/activity.hpp"
#include "job/network.hpp"

namespace farside::job {

// What one Sentinel tells another.
struct Notice {
    enum class Kind : std::uint8_t { verdict, warning, question };

    Kind kind = Kind::verdict;
    std::uint64_t number = 0;  // of the rail in a warning, or of a question
    Verdict verdict{};
    std::string text;
    int sender = 0;

    static void fields(auto& self, auto& codec) {
        codec(self.kind, self.number, self.verdict.kind, self.verdict.status, self.text,
              self.sender);
    }
};

// The letters between Sentinels. Unlike a Channel it waits only as long as it is told to, and
// outlasts any failure.
class Notices {
  public:
    Notices(Network& network, int pe);

    // Returns when they have arrived, or after `patience`. A long text is cut short.
    void send(std::span<const int> pes, Notice notice, Clock::duration patience = {}) const;
    std::optional<Notice> take() const;

    void answer(const Notice& question, const std::vector<Activity>& activities) const;
    // Nothing until that PE's answer to that question has come.
    std::optional<std::vector<Activity>> take_answer(int pe, std::uint64_t question) const;

  private:
    rma::Ticket post(int pe, std::uint64_t box, ByteView letter) const;

    Network& network_;
    int pe_;
    std::shared_ptr<rma::Stream> stream_;  // without a fence, one PE's loss cancels nothing
};

}  // namespace farside::job
