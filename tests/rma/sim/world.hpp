// The simulator's clock, its chance, and its list of what happens next.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <map>
#include <random>
#include <stdexcept>

#include "base/clock.hpp"

namespace farside::sim {

// What the checker has found.
struct Violation : std::logic_error {
    template <typename... Args>
    explicit Violation(fmt::format_string<Args...> format, Args&&... args)
        : std::logic_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

class World {
  public:
    World(std::uint64_t seed, int verbosity) : random_(seed), verbosity_(verbosity) {}

    Clock::time_point now() const { return now_; }
    void after(Clock::duration delay, std::function<void()> event) {
        events_.emplace(now_ + delay, std::move(event));
    }
    // Returns early if done() says so after some event.
    void run_for(Clock::duration time, const std::function<bool()>& done = nullptr) {
        const Clock::time_point end = now_ + time;
        while (!events_.empty() && events_.begin()->first <= end) {
            const auto event = events_.extract(events_.begin());
            now_ = event.key();
            mix(static_cast<std::uint64_t>(now_.time_since_epoch().count()));
            event.mapped()();
            if (done && done()) return;
        }
        now_ = end;
    }

    // The standard's distributions differ between libraries, and a seed must not.
    std::uint64_t random() { return random_(); }
    std::size_t below(std::size_t end) { return random() % end; }
    bool one_in(std::size_t times) { return below(times) == 0; }
    Clock::duration up_to(Clock::duration time) {
        return Clock::duration(below(static_cast<std::size_t>(time.count()) + 1));
    }
    template <typename T>
    T one_of(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

    // Of all that has happened, to show that a seed replays exactly.
    void mix(std::uint64_t fact) { digest_ = (digest_ ^ fact) * 0x100000001b3; }
    std::uint64_t digest() const { return digest_; }

    bool tells_packets() const { return verbosity_ > 1; }
    template <typename... Args>
    void tell(fmt::format_string<Args...> format, Args&&... args) const {
        if (verbosity_ == 0) return;
        fmt::print(stderr, "{:10.6f} {}\n", in_seconds(now_ - beginning),
                   fmt::format(format, std::forward<Args>(args)...));
    }

  private:
    static constexpr Clock::time_point beginning = Clock::time_point() + 1h;

    Clock::time_point now_ = beginning;
    std::multimap<Clock::time_point, std::function<void()>>
        events_;  // equal times keep their order
    std::mt19937_64 random_;
    std::uint64_t digest_ = 0;
    int verbosity_;
};

}  // namespace farside::sim
