#pragma once

#include "network.hpp"
#include "rma/engine.hpp"

namespace farside::sim {

// One real engine, with the simulator in place of its threads.
class Process final : private rma::Runtime {
  public:
    struct Shape {
        Settings settings;
        std::size_t nics = 1;
        bool worker_for_each_nic = false;
    };

    Process(Network& network, std::size_t host, const Shape& shape);
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process() { end(false); }

    std::size_t host() const { return host_; }
    std::span<Nic> nics() { return nics_; }
    bool is_alive() const { return engine_ != nullptr; }
    bool is_running() const { return is_alive() && pauses_ == 0; }
    rma::Engine& engine() const { return *engine_; }
    std::size_t rail_warnings() const { return rail_warnings_; }

    // With a new engine.
    void start();
    // A `tidy` end tells its peers. Whatever the engine has handed out may be destroyed afterwards.
    void end(bool tidy);
    void pause() { ++pauses_; }
    void resume();
    // For as long as this is more than 0, nothing that its copy workers are given ends.
    int copies_blocked = 0;

    // After a call into the engine, whose thread would now take over within a millisecond.
    void hand_over() { wake_all(network_.world.up_to(700us)); }
    // It is called after each of the engine's own steps.
    std::function<void()> on_step = [] {};

  private:
    struct Thread {
        Clock::time_point wakes_at = Clock::time_point::max();
        bool copy_is_due = false;
    };

    Clock::time_point now() override {
        if (!is_alive() && has_started_) time_in_waits_ += 100us;
        return network_.world.now() + time_in_waits_;
    }
    std::uint64_t random() override { return network_.world.random() | 1; }
    // Only closing waits, and the world stands still meanwhile.
    void pause(Clock::duration time) override;
    bool has_threads() const override { return false; }
    bool has_machine() const override { return false; }

    void wake_all(Clock::duration delay);
    void wake(std::size_t worker, Clock::duration delay);
    void run_round(std::size_t worker);
    void schedule_copy(std::size_t worker);

    Network& network_;
    const std::size_t host_;
    const Shape shape_;
    std::vector<Nic> nics_;
    std::shared_ptr<rma::Engine> engine_;
    std::vector<Thread> threads_;
    std::vector<pollfd> wakers_;
    bool has_started_ = false;  // and is not starting again
    int pauses_ = 0;
    std::size_t rail_warnings_ = 0;
    Clock::duration time_in_waits_{};
};

}  // namespace farside::sim
