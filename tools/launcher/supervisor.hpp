#pragma once

#include <deque>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "launcher/pe_process.hpp"
#include "launcher/rendezvous.hpp"
#include "launcher/signals.hpp"

namespace farside::launcher {

// Watches a running job, and ends all of it when a part fails.
class Supervisor {
  public:
    Supervisor(std::deque<PeProcess>& processes, Rendezvous& rendezvous, const Signals& signals,
               os::Fd messages)
        : processes_(processes),
          rendezvous_(rendezvous),
          signals_(signals),
          messages_(std::move(messages)) {}

    // Returns the job's exit status once every PE has ended.
    int run();

  private:
    void wait_for_events();
    void on_signal(int number);
    void on_change(int pe, int wait_status);
    void abort_with(int status, const std::string& cause);
    void press_on();
    void signal_all(int number) const;
    void say(const std::string& text) const;

    const job::HostControlBlock& control_block() const { return rendezvous_.control_block(); }
    PeProcess& process(int pe) const { return processes_[static_cast<std::size_t>(pe)]; }

    std::deque<PeProcess>& processes_;
    Rendezvous& rendezvous_;
    const Signals& signals_;
    os::Fd messages_;

    int status_after_finalize_ = 0;
    int interruption_ = 0;  // the signal that asked us to stop
    Clock::time_point interrupted_at_;
    std::optional<Clock::time_point> ending_since_;
    bool terminated_ = false;
};

}  // namespace farside::launcher
