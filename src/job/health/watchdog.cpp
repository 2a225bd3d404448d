#include "job/health/watchdog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "job/health/stall_detector.hpp"
#include "os/threads.hpp"

namespace farside::job {

Watchdog::Watchdog(const Bootstrap& bootstrap, const Membership& membership, FrontEnd front_end,
                   Network* network, Duties duties)
    : bootstrap_(bootstrap),
      membership_(membership),
      front_end_(std::move(front_end)),
      network_(network),
      messages_(network == nullptr ? std::nullopt
                                   : std::optional(WatchdogMessages(*network, bootstrap.pe()))),
      duties_(std::move(duties)),
      period_(std::min<Clock::duration>(duties_.timeout / 20, 100ms)),
      thread_(os::start_service_thread([this] { run(); })) {}

void Watchdog::retire() {
    if (!thread_.joinable()) return;
    {
        const std::scoped_lock lock(mutex_);
        retiring_ = true;
    }
    wake_.notify_one();
    thread_.join();
    control_block().record(bootstrap_.pe()).heartbeat = 0;
    if (network_ == nullptr) return;
    // PE 0 may have retired too.
    for (const auto& [rail, text] : network_->take_warnings()) log("warning: {}", text);
}

bool Watchdog::rest(Clock::duration time) {
    std::unique_lock lock(mutex_);
    return !wake_.wait_for(lock, time, [&] { return retiring_; });
}

void Watchdog::run() {
    while (rest(period_)) {
        if (const std::optional<AbortStatus> abort_status = control_block().abort_status()) {
            // Threads that wait in the library leave by themselves, and more gracefully.
            if (!bootstrap_.launcher_reads_control_block() && rest(400ms))
                front_end_.end_process(*abort_status);
            return;
        }
        try {
            go_round();
        } catch (const std::exception& error) {
            condemn(error.what(), true);
        }
    }
}

void Watchdog::go_round() {
    ++control_block().record(bootstrap_.pe()).heartbeat;
    watch_neighbour();
    if (network_ != nullptr) {
        read_messages();
        pass_on_warnings();
        if (const Status status = duties_.far_pe ? network_->watch(*duties_.far_pe) : Status();
            !status.ok()) {
            throw Error(status);
        }
    }
    answer_inquiry();
    if (duties_.finds_deadlocks || duties_.finds_vain_waits) look_for_deadlock();
}

void Watchdog::answer_inquiry() {
    HostControlBlock::Inquiry& inquiry = control_block().inquiry();
    if (!inquiry.wanted || !inquiry.wanted.exchange(false)) return;
    try {
        const std::string report = fmt::format("{}", fmt::join(summarise(survey()), "\n"));
        inquiry.report = bootstrap_.notes().add(std::as_bytes(std::span(report)));
        ++inquiry.answers;
    } catch (const Error& error) {  // being asked must not end the job
        log("warning: PE {}: cannot answer `farside status`: {}", bootstrap_.pe(), error.what());
    }
}

// Rounds are counted, so that a time in which the whole job was suspended does not count.
void Watchdog::watch_neighbour() {
    const std::vector<int>& pes = duties_.neighbours;
    const auto mine =
        static_cast<std::size_t>(std::ranges::find(pes, bootstrap_.pe()) - pes.begin());
    for (std::size_t ahead = 1; ahead < pes.size(); ++ahead) {
        const int pe = pes[(mine + ahead) % pes.size()];
        const PeRecord& theirs = control_block().record(pe);
        const std::pair seen(pe, theirs.heartbeat.load());
        if (seen.second == 0 || theirs.exited) continue;
        if (std::exchange(last_heartbeat_, seen) != seen) rounds_without_heartbeat_ = 0;
        if (++rounds_without_heartbeat_ < duties_.timeout / period_ * 19 / 20) return;
        throw Error(
            "PE {} (process {}) has shown no sign of life for {} s, so it was killed or stopped; "
            "to use a debugger, raise FARSIDE_TIMEOUT",
            pe, theirs.process.load(), in_seconds(duties_.timeout));
    }
}

// Through PE 0's control block, so that the whole job gives one for each rail.
void Watchdog::pass_on_warnings() const {
    for (const auto& [rail, text] : network_->take_warnings()) {
        if (bootstrap_.is_neighbour(0)) {
            log("warning: {}", text);
        } else if (messages_) {
            messages_->send(std::array{0}, {WatchdogMessage::Kind::warning, rail, {}, text});
        }
    }
}

void Watchdog::read_messages() const {
    if (!messages_) return;
    while (const std::optional<WatchdogMessage> message = messages_->take()) {
        if (message->kind == WatchdogMessage::Kind::warning) {
            if (control_block().claim_warning(message->number)) log("warning: {}", message->text);
        } else if (message->kind == WatchdogMessage::Kind::question) {
            std::vector<Activity> known = look_here();
            std::erase_if(
                known, [](const Activity& each) { return each.state == Activity::State::unknown; });
            messages_->answer(*message, known);
        } else if (!control_block().abort_status()) {
            control_block().abort_status_is_foreign() = true;
            if (!control_block().try_abort(message->abort_status)) continue;
            if (!message->text.empty()) log_line(message->text);
            spread(message->abort_status, message->text);
        }
    }
}

void Watchdog::condemn(const std::string& cause, bool every_host_says_so) const {
    constexpr AbortStatus failure{AbortStatus::Kind::failure, EXIT_FAILURE};
    if (!control_block().try_abort(failure)) return;
    const std::string text = fmt::format("PE {}: {}", bootstrap_.pe(), cause);
    log_line(text);
    bootstrap_.announce_abort_status();
    spread(failure, every_host_says_so ? text : "");
}

void Watchdog::spread(AbortStatus abort_status, const std::string& text) const {
    if (!messages_) return;
    const std::vector<int> leaders = control_block().leaders();
    const std::size_t hosts = leaders.size();
    const auto mine = static_cast<std::size_t>(
        std::ranges::find(leaders, control_block().host_of(bootstrap_.pe())) - leaders.begin());
    std::set<int> told;
    for (std::size_t away = 1; away < hosts; away *= 2)
        told.insert({leaders[(mine + away) % hosts], leaders[(mine + hosts - away) % hosts]});
    messages_->send(std::vector(told.begin(), told.end()),
                    {WatchdogMessage::Kind::abort_status, 0, abort_status, text}, 400ms);
}

std::vector<Activity> Watchdog::look_here() const {
    std::vector<Activity> all = look_at_host(control_block(), bootstrap_.pe());
    for (Activity& each : all) {
        if (each.state != Activity::State::unknown && membership_.has_left(each.pe))
            each.departure = membership_.how_it_left(each.pe);
    }
    return all;
}

std::vector<Activity> Watchdog::survey() {
    std::vector<int> asked = control_block().leaders();
    std::erase(asked, control_block().host_of(bootstrap_.pe()));
    if (messages_) messages_->send(asked, {WatchdogMessage::Kind::question, ++questions_, {}, ""});
    std::vector<Activity> all = look_here();
    const auto has_answered = [&](int pe) {
        const auto answer = messages_ ? messages_->take_answer(pe, questions_) : std::nullopt;
        for (const Activity& activity : answer.value_or(std::vector<Activity>()))
            all.at(static_cast<std::size_t>(activity.pe)) = activity;
        return answer.has_value();
    };
    // Long enough for a rail to fail over.
    for (const auto deadline = Clock::now() + 3s;
         !asked.empty() && Clock::now() < deadline && rest(period_ / 2);) {
        ++control_block().record(bootstrap_.pe()).heartbeat;
        read_messages();
        std::erase_if(asked, has_answered);
    }
    return all;
}

// If nobody can go on, then this PE is stuck or has left too. So one is enough to look for that.
void Watchdog::look_for_deadlock() {
    const std::uint64_t stall = control_block().record(bootstrap_.pe()).stall;
    // A survey reaches every host, so an ordinary wait in a large job must not start one.
    const Clock::duration patience = 10ms * control_block().leaders().size();
    if (membership_.has_left(bootstrap_.pe())) {
        if (!std::exchange(has_left_, true)) next_deadlock_search_ = Clock::now() + 1s + patience;
    } else if (!StallDetector::was_stuck(std::exchange(last_stall_, stall), stall)) {
        next_deadlock_search_ = std::max(next_deadlock_search_, Clock::now() + patience);
        return;
    }
    if (Clock::now() < next_deadlock_search_) return;
    const std::vector<Activity> before = survey();
    const std::vector<Activity> after = survey();
    next_deadlock_search_ = Clock::now() + 2s + patience;

    const auto has_left = [](const Activity& each) { return !each.departure.empty(); };
    const auto cannot_go_on = [&](const Activity& first, const Activity& latest) {
        return has_left(first) || StallDetector::was_stuck(first.stall, latest.stall);
    };
    if (!std::ranges::equal(before, after, cannot_go_on) || std::ranges::all_of(after, has_left))
        return;
    const std::string who_waits = fmt::format("{}", fmt::join(summarise(after), "; "));
    if (const auto leaver = std::ranges::find_if(before, has_left); leaver != before.end()) {
        if (!duties_.finds_vain_waits) return;
        condemn(
            fmt::format("the job waits in vain: PE {} {}, and every PE that remains is waiting: {}",
                        leaver->pe, leaver->departure, who_waits),
            false);
    } else if (duties_.finds_deadlocks &&
               std::ranges::none_of(after, StallDetector::awaits_value, &Activity::stall)) {
        condemn(fmt::format("deadlock, since every PE waits for another: {}; call collectives, and "
                            "take locks, in the same order on all",
                            who_waits),
                false);
    }
}

}  // namespace farside::job
