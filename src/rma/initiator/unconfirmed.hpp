#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <mutex>
#include <vector>

namespace farside::rma {

// Sessions of ours that failed with requests on their way. Their targets are told when we next
// greet them. Any thread may use it.
class UnconfirmedSessions {
  public:
    void add(std::uint64_t engine, std::uint64_t session) {
        const std::scoped_lock lock(mutex_);
        if (entries_.size() == most_kept) entries_.pop_front();
        entries_.emplace_back(engine, session);
    }

    // As many as a Hello holds.
    std::vector<std::uint64_t> with(std::uint64_t engine) const {
        std::vector<std::uint64_t> sessions;
        const std::scoped_lock lock(mutex_);
        for (const auto& [target, session] : entries_) {
            if (target == engine && sessions.size() < most_told) sessions.push_back(session);
        }
        return sessions;
    }

    void confirm(const std::vector<std::uint64_t>& sessions) {
        const std::scoped_lock lock(mutex_);
        std::erase_if(entries_, [&](const auto& entry) {
            return std::ranges::count(sessions, entry.second);
        });
    }

  private:
    static constexpr std::size_t most_kept = 4096;
    static constexpr std::size_t most_told = 16;

    mutable std::mutex mutex_;
    std::deque<std::pair<std::uint64_t, std::uint64_t>> entries_;
};

}  // namespace farside::rma
