#include "rma/target/leases.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace farside::rma {

void Leases::expose(const LocalRegion& region) {
    const std::scoped_lock lock(mutex_);
    exposures_[region.key.region].region = &region;
}

Grant Leases::grant(const std::shared_ptr<Session>& session, const LeaseRequest& request,
                    bool within_host) {
    const std::scoped_lock lock(mutex_);
    const auto found = exposures_.find(request.region);
    if (found == exposures_.end() || found->second.revoked_at || session->ended)
        throw Error(Fault::revoked, "no such region");
    const LocalRegion& region = *found->second.region;
    if (!std::ranges::equal(request.key_checksum, Envelope::checksum_in(region.packed_key)))
        throw Error(Fault::malformed, "altered key");

    auto& gates = session->gates;
    if (within_host && (gates.empty() || gates.back()->is_closed()))
        gates.push_back(std::make_shared<shm::Gate>());
    Lease& lease = found->second.leases[{session->id, request.lease}];
    lease.session = session;
    if (within_host) lease.gate = gates.back();
    leased_.insert(request.region);

    Grant grant{within_host ? lease.gate->key() : 0, false, {}};
    grant.has_new_rails = region.registration && region.registration->has_retired_keys();
    if (grant.has_new_rails) grant.rails = region.current_rails();
    if (!within_host) return grant;
    grant.gpu = region.gpu_export;
    grant.file = grant.gpu.empty() ? region.file.get() : lease.gate->share();
    return grant;
}

void Leases::give_back(const Session& session, const GiveBack& back) {
    const std::scoped_lock lock(mutex_);
    const auto found = exposures_.find(back.region);
    if (found == exposures_.end()) return;
    if (found->second.leases.erase({session.id, back.lease}) != 0 && !back.clean)
        found->second.tainted = true;
}

void Leases::take_all_from(Session& session, bool clean) {
    const std::scoped_lock lock(mutex_);
    for (auto region = leased_.begin(); region != leased_.end();) {
        Exposure& exposure = exposures_.at(*region);
        const auto first = exposure.leases.lower_bound({session.id, 0});
        const auto end = exposure.leases.upper_bound({session.id, UINT64_MAX});
        exposure.tainted = exposure.tainted || (first != end && !clean);
        exposure.leases.erase(first, end);
        region = exposure.leases.empty() ? leased_.erase(region) : std::next(region);
    }
    if (!session.ended) return;
    for (const auto& gate : session.gates) gate->on_holder_gone();
}

void Leases::begin_revoke(const LocalRegion& region, Clock::time_point now) {
    const std::scoped_lock lock(mutex_);
    Exposure& exposure = exposures_.at(region.key.region);
    exposure.revoked_at = now;
    recall(region.key.region, exposure);
}

void Leases::recall(std::uint64_t region, Exposure& exposure) {
    if (exposure.leases.empty()) return;
    for (auto& [name, lease] : exposure.leases) lease.recalled = true;
    recalling_.insert(region);
    ++recalls_made_;
}

std::multimap<std::uint64_t, Recall> Leases::recalls() {
    std::multimap<std::uint64_t, Recall> recalls;
    const std::scoped_lock lock(mutex_);
    for (auto region = recalling_.begin(); region != recalling_.end();) {
        const Exposure& exposure = exposures_.at(*region);
        const std::size_t before = recalls.size();
        for (const auto& [name, lease] : exposure.leases) {
            if (lease.recalled)
                recalls.insert(
                    {name.first, {*region, name.second, exposure.revoked_at.has_value()}});
        }
        region = recalls.size() == before ? recalling_.erase(region) : std::next(region);
    }
    return recalls;
}

bool Leases::try_finish_revoke(const LocalRegion& region, Clock::time_point now) {
    const std::uint64_t id = region.key.region;
    std::unique_lock lock(mutex_);
    Exposure& exposure = exposures_.at(id);
    if (!cut_off_holders(exposure, now)) return false;
    if (std::exchange(exposure.tainted, false) && region.registration) {
        for (std::size_t rail = 0; rail < rails_.size(); ++rail)
            start_withdrawal(region.registration, rail, std::nullopt);
    }
    if (!withdrawals_.empty()) {
        lock.unlock();
        advance(now);
        lock.lock();
    }
    if (std::ranges::count(withdrawals_, region.registration, &Withdrawal::registration) != 0)
        return false;
    exposures_.erase(id);
    leased_.erase(id);
    recalling_.erase(id);
    return true;
}

// Returns whether none is left.
bool Leases::cut_off_holders(Exposure& exposure, Clock::time_point now) {
    const bool patient = waits_ && now - exposure.revoked_at.value_or(now) < patience_;
    std::erase_if(exposure.leases, [&](const auto& entry) {
        const Lease& lease = entry.second;
        if (patient && !lease.session->silent) return false;
        lease.session->silent = true;
        exposure.tainted = true;
        // A process that has died in the middle of a copy will never say so.
        return !lease.gate || lease.gate->try_close() || lease.session->ended ||
               (!waits_ && now - exposure.revoked_at.value_or(now) > patience_);
    });
    return exposure.leases.empty();
}

bool Leases::withdraw(const Withdraw& request) {
    const std::scoped_lock lock(mutex_);
    // A region that has gone took its keys with it, since this lease was not given back clean.
    const auto found = exposures_.find(request.region);
    if (found == exposures_.end() || request.rail >= rails_.size()) return true;
    const std::shared_ptr<Registration>& registration = found->second.region->registration;
    return !registration || !start_withdrawal(registration, request.rail, request.key);
}

// For that key, or else for the current one. Returns whether it is still alive.
bool Leases::start_withdrawal(const std::shared_ptr<Registration>& registration, std::size_t rail,
                              std::optional<std::uint64_t> key) {
    if (rails_[rail]->info().within_host) return false;
    const std::shared_ptr<RailMemory> current = registration->on(rail);
    if (!key && current) key = current->key;
    const auto is_for_it = [&](const Withdrawal& each) {
        return each.registration == registration && each.rail == rail && each.key == key;
    };
    if (std::ranges::any_of(withdrawals_, is_for_it)) return true;
    if (!current || current->key != key || registration->key_is_permanent(rail)) return false;
    withdrawals_.push_back({registration, rail, current->key, false, nullptr, {}});
    return is_withdrawing_ = true;
}

void Leases::advance(Clock::time_point now) {
    std::unique_lock lock(mutex_);
    for (auto each = withdrawals_.begin(); each != withdrawals_.end();) {
        if (each->busy) {
            ++each;
            continue;
        }
        each->busy = true;
        if (!each->dying) replace_key(lock, *each, now);
        // Our own transfers may be using it as their local side.
        const bool can_go = !awaits_holders(*each, now) && each->dying.use_count() <= 1;
        if (can_go) {
            lock.unlock();
            each->dying.reset();
            lock.lock();
        }
        each->busy = false;
        each = can_go ? withdrawals_.erase(each) : std::next(each);
    }
    is_withdrawing_ = !withdrawals_.empty();
}

// Regions that share the registration go on under a new key.
void Leases::replace_key(std::unique_lock<std::mutex>& lock, Withdrawal& withdrawal,
                         Clock::time_point now) {
    const auto goes_on = [&](const auto& entry) {
        return entry.second.region->registration == withdrawal.registration &&
               !entry.second.revoked_at;
    };
    const bool renew = waits_ && std::ranges::any_of(exposures_, goes_on);
    lock.unlock();
    Status failure;
    withdrawal.dying = withdrawal.registration->retire_key(withdrawal.rail, renew, failure);
    if (!failure.ok()) {
        fallbacks_.warn(Fallbacks::key_is_lost, "a region goes on with one NIC fewer: {}",
                        failure.message);
    }
    lock.lock();
    withdrawal.recalled_at = now;
    for (auto& entry : exposures_) {
        if (goes_on(entry)) recall(entry.first, entry.second);
    }
}

// Somebody is waiting for this, so holders get less time than when a region goes.
bool Leases::awaits_holders(const Withdrawal& withdrawal, Clock::time_point now) const {
    if (!waits_ || now - withdrawal.recalled_at > patience_ / 4) return false;
    return std::ranges::any_of(recalling_, [&](std::uint64_t region) {
        const Exposure& exposure = exposures_.at(region);
        return exposure.region->registration == withdrawal.registration &&
               std::ranges::any_of(exposure.leases, [](const auto& entry) {
                   return entry.second.recalled && !entry.second.session->silent;
               });
    });
}

}  // namespace farside::rma
