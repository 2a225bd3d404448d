#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "base/bytes.hpp"
#include "base/clock.hpp"

namespace farside::rma {

// The stripes that a lane carries, and how fast it has carried them. The speed is measured,
// because a link's own figure knows nothing of switches, shaping or other traffic.
//
// A rail tells of a stripe only when all of it has arrived. So a lane starts with little in flight,
// and a slow one keeps its stripes short, which shows that it is alive.
class LaneLoad {
  public:
    // The bounds on one stripe, and on how many are in flight, which a recall must wait for.
    static constexpr std::size_t smallest_stripe = 16 * KiB;
    static constexpr std::size_t usual_stripe = 128 * KiB;
    static constexpr std::size_t largest_stripe = MiB;
    static constexpr std::size_t most_stripes = 16;

    // What may be in flight at first. It grows by all that arrives.
    explicit LaneLoad(std::size_t allowance = 64 * KiB) : allowance_(allowance) {}

    bool measured() const { return busy_seconds_ != 0; }

    // `shared` says that other lanes could take the work instead. A stripe is then about a
    // millisecond's worth, so that a slow lane holds up the end of a transfer by little.
    std::size_t stripe(bool shared) const {
        std::size_t bytes = shared ? usual_stripe : largest_stripe;
        if (measured()) {
            bytes = std::max(bytes_in(shared ? 1ms : 20ms), std::min(bytes_in(50ms), usual_stripe));
        }
        return std::clamp(std::bit_floor(std::min(bytes, allowance_ / 2)), smallest_stripe,
                          largest_stripe);
    }
    bool has_room(bool shared) const {
        const std::size_t enough = std::max(bytes_in(shared ? 4ms : 100ms), 3 * stripe(shared));
        return stripes_ < most_stripes && bytes_ < std::min(enough, allowance_);
    }
    // Until a stripe that started now would end. A lane that has not been measured comes first.
    double seconds_for(std::size_t bytes) const {
        return static_cast<double>(bytes_ + bytes) / (measured() ? speed_ : 1e15);
    }

    void on_start(std::size_t bytes, Clock::time_point now) {
        if (stripes_++ == 0) counted_until_ = now;
        bytes_ += bytes;
    }
    void on_end(std::size_t bytes, Clock::time_point now) {
        on_cancel(bytes);
        ++ended_;
        allowance_ = std::min(allowance_ + bytes, most_stripes * largest_stripe);
        // Sums that fade, since completions come in bursts and single rates would be wild.
        constexpr double kept = 15.0 / 16;
        carried_bytes_ = (carried_bytes_ * kept) + static_cast<double>(bytes);
        busy_seconds_ =
            (busy_seconds_ * kept) + in_seconds(std::max(now, counted_until_) - counted_until_);
        counted_until_ = now;
        speed_ = measured() ? carried_bytes_ / busy_seconds_ : 0;
    }
    void on_cancel(std::size_t bytes) {
        --stripes_;
        bytes_ -= bytes;
    }

    // Rises for as long as the lane gets anywhere.
    std::size_t ended() const { return ended_; }

    // A lane that once seemed slow would get no work, and so never be measured again.
    void forget_speed_if_unused() {
        if (std::exchange(ended_when_asked_, ended_) == ended_ && stripes_ == 0)
            carried_bytes_ = busy_seconds_ = speed_ = 0;
    }

  private:
    std::size_t bytes_in(Clock::duration time) const {
        return static_cast<std::size_t>(std::min(speed_ * in_seconds(time), 1e12));
    }

    std::size_t allowance_;
    std::size_t stripes_ = 0;
    std::size_t bytes_ = 0;
    std::size_t ended_ = 0;
    std::size_t ended_when_asked_ = 0;
    double carried_bytes_ = 0;
    double busy_seconds_ = 0;
    double speed_ = 0;  // in bytes a second
    Clock::time_point counted_until_;
};

}  // namespace farside::rma
