#include "process.hpp"

namespace farside::sim {

Process::Process(Network& network, std::size_t host, const Shape& shape)
    : network_(network),
      host_(host),
      shape_(shape),
      nics_(shape.nics),
      threads_(shape.worker_for_each_nic ? shape.nics : 1) {
    for (Nic& nic : nics_) nic.host = host;
    start();
}

void Process::start() {
    time_in_waits_ = {};
    has_started_ = false;
    rma::Engine::Surroundings surroundings{
        *this, {host_ + 1, 1}, {}, std::vector<RailSet>(threads_.size())};
    for (std::size_t rail = 0; rail < nics_.size(); ++rail) {
        surroundings.rails.push_back(network_.open_rail(
            nics_[rail], rail, [this] { wake_all(network_.world.up_to(20us)); }));
        surroundings.workers[rail % threads_.size()].set(rail);
    }
    engine_ = rma::Engine::open(
        shape_.settings, fmt::format("host {}", host_),
        [this](std::size_t /*rail*/, const std::string& /*text*/) { ++rail_warnings_; },
        std::move(surroundings));
    has_started_ = true;
    hand_over();
}

void Process::end(bool tidy) {
    if (!is_alive()) return;
    if (!tidy) network_.kill_endpoints_of(host_);
    std::exchange(engine_, nullptr)->close(tidy);
    network_.kill_endpoints_of(host_);
}

void Process::pause(Clock::duration time) {
    time_in_waits_ += std::max<Clock::duration>(time, 20ms);
    if (time_in_waits_ > 1min) throw Violation("host {} waits for ever after it has closed", host_);
}

void Process::resume() {
    --pauses_;
    wake_all(network_.world.up_to(100us));
}

void Process::wake_all(Clock::duration delay) {
    for (std::size_t worker = 0; worker < threads_.size(); ++worker) wake(worker, delay);
}

void Process::wake(std::size_t worker, Clock::duration delay) {
    const Clock::time_point time = network_.world.now() + delay;
    if (time >= threads_[worker].wakes_at) return;
    threads_[worker].wakes_at = time;
    network_.world.after(delay, [this, worker] {
        if (threads_[worker].wakes_at != network_.world.now()) return;
        threads_[worker].wakes_at = Clock::time_point::max();
        if (is_running()) run_round(worker);
    });
}

void Process::run_round(std::size_t worker) {
    wakers_.clear();
    const Clock::duration nap = engine_->workers()[worker]->background_round(wakers_);
    wake(worker, std::max<Clock::duration>(nap, 1us));
    schedule_copy(worker);
    on_step();
}

void Process::schedule_copy(std::size_t worker) {
    if (!engine_->workers()[worker]->has_copies() ||
        std::exchange(threads_[worker].copy_is_due, true))
        return;
    network_.world.after(network_.world.up_to(copies_blocked != 0 ? 20ms : 200us), [this, worker] {
        threads_[worker].copy_is_due = false;
        if (!is_running()) return;
        if (copies_blocked == 0) {
            engine_->workers()[worker]->run_copy();
            hand_over();
            on_step();
        }
        schedule_copy(worker);
    });
}

}  // namespace farside::sim
