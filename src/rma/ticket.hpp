#pragma once

#include <atomic>
#include <cstdint>

namespace farside::rma {

// Names a request by its index and generation, and stays safe to use for as long as its engine
// lasts. Any thread may use it. An empty one is for work that is done already.
class Ticket {
  public:
    // A request's stamp is its id, and then these flags.
    static constexpr std::uint64_t source_free_flag = 1;
    static constexpr std::uint64_t flushing_flag = 2;
    static constexpr unsigned flag_bits = 2;
    // An id is a generation, above the index plus 1.
    static constexpr unsigned index_bits = 23;

    static constexpr std::uint64_t first_stamp(std::size_t index) {
        return (index + 1) << flag_bits;
    }
    static constexpr std::uint64_t next_stamp(std::uint64_t stamp) {
        return (stamp >> flag_bits << flag_bits) + (std::uint64_t{1} << (flag_bits + index_bits));
    }
    static constexpr std::size_t index_in(std::uint64_t id) {
        return (id % (1U << index_bits)) - 1;
    }

    Ticket() = default;
    Ticket(const std::atomic<std::uint64_t>* stamp, std::uint64_t id) : stamp_(stamp), id_(id) {}

    // It is 0 only if the ticket is empty.
    std::uint64_t id() const { return id_; }
    explicit operator bool() const { return id_ != 0; }

    // Whether it has ended, well or not.
    bool done() const { return has(0); }
    // Whether a put has no more use for its source.
    bool source_is_free() const { return has(source_free_flag); }
    // Whether its answer will come without being asked for.
    bool is_flushing() const { return has(flushing_flag); }

  private:
    bool has(std::uint64_t flag) const {
        if (id_ == 0) return true;
        const std::uint64_t stamp = stamp_->load(std::memory_order_acquire);
        return stamp >> flag_bits != id_ || (stamp & flag) != 0;
    }

    const std::atomic<std::uint64_t>* stamp_ = nullptr;
    std::uint64_t id_ = 0;
};

}  // namespace farside::rma
