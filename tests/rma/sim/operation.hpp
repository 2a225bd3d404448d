#pragma once

#include "memory.hpp"
#include "rma/engine.hpp"

namespace farside::sim {

// Some of a process's memory, from when it is exposed until long after it has been destroyed.
struct Window {
    // Empty if it is used up.
    os::Bytes take(std::size_t bytes) {
        if (bytes > memory.size() - used) return {};
        return memory.subspan(
            std::exchange(used, std::min(memory.size(), used + align_up(bytes, 8))), bytes);
    }

    std::size_t host = 0;
    os::Bytes memory;
    std::size_t used = 0;
    Blob address;
    Blob key;
    std::shared_ptr<const LocalRegion> region;  // null once it is gone
    bool revoking = false;
};

// What must hold when a notification comes, for as long as the run lasts.
struct ExpectedNotice {
    // It starts with its stamp.
    static Blob text_of(std::uint64_t stamp, std::size_t bytes);
    void check_arrival(const Event& event);

    std::string name;  // of its operation
    std::uint64_t sender = 0;
    Blob text;
    std::function<bool()> data_is_there;  // empty once the operation has ended
    bool may_come = true;
    bool has_come = false;
};
using ExpectedNotices = std::map<std::uint64_t, ExpectedNotice>;  // by stamp

// One thing that a program asks for, on bytes of its own at both sides, and what must then hold.
class Operation {
  public:
    enum class Kind : std::uint8_t {
        put,
        get,
        listed_put,
        listed_get,
        fetch_add,
        accumulate,
        put_signal,
        fenced_puts,  // two puts to the same bytes, and a get of them, with a fence between each
        // These have their pieces in one or two regions, and end with a notification.
        notified_put,
        notified_get,
    };
    static constexpr std::size_t kinds = 10;

    // Two handles of one region stand in for two regions.
    struct Way {
        rma::Stream& stream;
        std::array<rma::RemoteRegion*, 2> remotes;
        std::uint64_t sender;
        ExpectedNotices& notices;
    };

    // Returns false if the window has no room for it.
    bool start(World& world, Arena& arena, Kind kind, std::size_t bytes, const Way& way,
               Window& window);
    void cancel(rma::Stream& stream) const { stream.cancel(tickets_.back().id()); }

    // At any time.
    void check_signal() const;
    bool is_done() const { return std::ranges::all_of(tickets_, &rma::Ticket::done); }
    // When it is done. Returns its failure, or that which is in doubt if it has several.
    Status finish(Arena& arena, const rma::Stream& stream);
    // For when its process dies.
    void abandon(Arena& arena) const;
    // At the very end, for one that may have taken effect after it had failed.
    void check_aftermath() const;

    bool is_in_doubt() const { return in_doubt_; }
    const std::string& name() const { return name_; }

  private:
    void submit(World& world, rma::Stream& stream, rma::RemoteRegion& remote);
    void submit_with_notice(World& world, const Way& way);
    void finish_notice(const Status& failure) const;
    std::vector<Piece> cut_into_pieces(World& world) const;
    bool has_right_bytes() const;
    std::uint64_t word() const;
    std::size_t offset() const { return os::start_of(far_) - os::start_of(window_->memory); }

    std::string name_;
    Kind kind_ = Kind::put;
    Window* window_ = nullptr;
    std::uint64_t stamp_ = 0;
    os::Bytes near_;  // the data, and then two more such for fenced_puts
    os::Bytes far_;   // the data, and then a signal's word
    std::size_t bytes_ = 0;
    std::vector<rma::Ticket> tickets_;
    ExpectedNotice* notice_ = nullptr;
    bool in_doubt_ = false;
};

}  // namespace farside::sim
