#include "rma/target/session.hpp"

namespace farside::rma {

std::shared_ptr<Session> Sessions::find(std::uint64_t id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = by_id_.find(id);
    return found == by_id_.end() ? nullptr : found->second;
}

std::shared_ptr<Session> Sessions::join(const std::shared_ptr<Session>& fresh) {
    const std::scoped_lock lock(mutex_);
    const std::uint64_t id = fresh->id;
    const auto [entry, is_new] = by_id_.try_emplace(id, fresh);
    if (entry->second->lanes++ == 0 && !is_new) dormant_.remove(id);
    share_out_windows();
    return entry->second;
}

bool Sessions::leave(Session& session) {
    constexpr std::size_t most_dormant = 1024;
    const std::scoped_lock lock(mutex_);
    if (--session.lanes != 0) return false;
    if (session.ended) return true;
    dormant_.push_back(session.id);
    if (dormant_.size() > most_dormant) {
        by_id_.erase(dormant_.front());
        dormant_.pop_front();
    }
    share_out_windows();
    return true;
}

void Sessions::end(Session& session) {
    const std::scoped_lock lock(mutex_);
    if (!session.ended.exchange(true)) by_id_.erase(session.id);
    share_out_windows();
}

void Sessions::share_out_windows() {
    constexpr std::size_t requests_in_all = 512;
    const std::size_t awake = by_id_.size() - dormant_.size();
    window_ = static_cast<std::uint8_t>(
        std::clamp<std::size_t>(requests_in_all / (awake + 1), 2, widest_window));
}

}  // namespace farside::rma
