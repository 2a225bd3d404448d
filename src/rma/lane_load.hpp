#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/bytes.hpp"
#include "base/clock.hpp"

namespace farside::rma {

// The stripes that a lane carries, and how fast it has carried them. The speed is measured,
// because a link's own figure knows nothing of switches, shaping or other traffic.
class LaneLoad {
  public:
    // The bounds on one stripe, and on how many are in flight, which a recall must wait for.
    static constexpr std::size_t smallest_stripe = 128 * KiB;
    static constexpr std::size_t largest_stripe = MiB;
    static constexpr std::size_t most_transfers = 16;

    bool measured() const { return busy_seconds_ != 0; }
    // About a millisecond's worth, so that a slow lane holds up the end of a transfer by little.
    std::size_t stripe() const {
        return std::clamp(align_down(bytes_in(1ms), smallest_stripe), smallest_stripe,
                          largest_stripe);
    }
    // `shared` says that other lanes could take the work instead. Even a lone lane's queue must be
    // short enough for a Hello to get through it.
    bool has_room(bool shared) const {
        const std::size_t enough =
            shared ? std::max(bytes_in(4ms), 3 * stripe()) : std::max(bytes_in(50ms), 2 * MiB);
        return transfers_ < most_transfers && bytes_ < enough;
    }
    // Until a transfer that started now would end. A lane that has not been measured comes first.
    double seconds_for(std::size_t bytes) const {
        return static_cast<double>(bytes_ + bytes) / (measured() ? speed() : 1e15);
    }

    void on_start(std::size_t bytes, Clock::time_point now) {
        if (transfers_++ == 0) counted_until_ = now;
        bytes_ += bytes;
    }
    void on_end(std::size_t bytes, Clock::time_point now) {
        on_cancel(bytes);
        ++ended_;
        // Sums that fade, since completions come in bursts and single rates would be wild.
        constexpr double kept = 15.0 / 16;
        carried_bytes_ = (carried_bytes_ * kept) + static_cast<double>(bytes);
        busy_seconds_ = (busy_seconds_ * kept) + in_seconds(now - counted_until_);
        counted_until_ = now;
    }
    void on_cancel(std::size_t bytes) {
        --transfers_;
        bytes_ -= bytes;
    }
    // Rises for as long as the lane gets anywhere.
    std::size_t ended() const { return ended_; }

    // A lane that once seemed slow would get no work, and so never be measured again.
    void forget_speed_if_unused() {
        if (std::exchange(ended_when_asked_, ended_) == ended_) carried_bytes_ = busy_seconds_ = 0;
    }

  private:
    double speed() const { return measured() ? carried_bytes_ / busy_seconds_ : 0; }
    std::size_t bytes_in(Clock::duration time) const {
        return static_cast<std::size_t>(std::min(speed() * in_seconds(time), 1e12));
    }

    std::size_t transfers_ = 0;
    std::size_t bytes_ = 0;
    std::size_t ended_ = 0;
    std::size_t ended_when_asked_ = 0;
    double carried_bytes_ = 0;
    double busy_seconds_ = 0;
    Clock::time_point counted_until_;
};

}  // namespace farside::rma
