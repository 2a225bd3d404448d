#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "rma/messages.hpp"
#include "rma/operation.hpp"

namespace farside::rma {

struct Lane;

// Our requests to one peer that have yet to be answered, with all that it takes to send them again.
//
// Answering costs the target a message, so we ask for that only when somebody waits, or when the
// window is filling. Other receipts come with its own messages, or within a millisecond or so.
class Conversation {
  public:
    struct Pending {
        std::shared_ptr<Operation> operation;  // null for a Borrow and for a reminder
        std::shared_ptr<RemoteRegion> region;  // null for a reminder
        Batch batch;
        Piece stripe{};  // if it is one. A put's data stays in its source
        // NOLINTNEXTLINE(*-redundant-member-init): GCC would miss it in initialisers
        Buffer staged{};       // stands in for a stripe's buffer on a GPU
        Lane* lane = nullptr;  // that it last took
    };

    void set_window(std::size_t requests) { window_ = requests; }
    bool has_room() const { return pending_.size() < window_; }
    std::uint64_t oldest() const { return oldest_; }
    std::uint64_t next() const { return oldest_ + pending_.size(); }

    // Adds request next(), and returns whether it should ask for a prompt answer.
    bool add(Pending request, bool awaited) {
        pending_.emplace_back(std::move(request));
        const bool prompt = awaited || next() - answers_coming() >= window_ / 2;
        if (prompt) asked_ = next();
        return prompt;
    }
    Pending& newest() { return *pending_.back(); }  // NOLINT(*-optional-access): add() has just run
    template <typename Visit>
    void for_each(Visit visit) {
        for (std::uint64_t number = oldest_; std::optional<Pending> & request : pending_) {
            if (request) visit(number, *request);
            ++number;
        }
    }
    bool empty() const { return pending_.empty(); }
    // For how many calls in a row the same request has been the oldest.
    unsigned count_stall() {
        const bool same = std::exchange(oldest_when_counted_, oldest_) == oldest_ && !empty();
        return stall_ = same ? stall_ + 1 : 0;
    }

    // Nothing unless it is pending.
    std::optional<Pending> take(std::uint64_t number) {
        if (number - oldest_ >= pending_.size()) return std::nullopt;
        std::optional<Pending> request = std::exchange(pending_[number - oldest_], std::nullopt);
        for (; !pending_.empty() && !pending_.front(); ++oldest_) pending_.pop_front();
        return request;
    }

    // Somebody has begun to wait for that request.
    void await(std::uint64_t number) { awaited_ = std::max(awaited_, number + 1); }
    // Whether an empty request should ask for the answers.
    bool needs_reminder() const { return awaited_ > answers_coming(); }

  private:
    // For the requests below this.
    std::uint64_t answers_coming() const { return std::max(asked_, oldest_); }

    recycled::Deque<std::optional<Pending>> pending_;
    std::uint64_t oldest_ = 0;
    std::uint64_t oldest_when_counted_ = 0;
    unsigned stall_ = 0;
    std::uint64_t asked_ = 0;
    std::uint64_t awaited_ = 0;
    std::size_t window_ = Request::widest_window;
};

}  // namespace farside::rma
