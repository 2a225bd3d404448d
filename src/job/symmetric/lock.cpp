#include "job/symmetric/lock.hpp"

#include "base/error.hpp"

namespace farside::job {
namespace {

// A PE's ticket is its number plus 1. The word's first half, on the lock's home PE only, is the
// last ticket in the queue. Its second half is that PE's node: these flags and its successor's
// ticket.
constexpr std::uint32_t in_use = 1U << 31;
constexpr std::uint32_t granted = 1U << 30;
constexpr std::uint32_t successor = granted - 1;

}  // namespace

Lock::Lock(Job& job, Channel& channel, void* word)
    : job_(job),
      channel_(channel),
      word_(word),
      address_(job.memory().locate(word, sizeof(std::uint64_t), Access::write)),
      my_ticket_(static_cast<std::uint32_t>(job.pe()) + 1) {}

Lock::Lock(Job& job, Channel& channel, std::span<const std::size_t> blocks, std::size_t offset)
    : job_(job),
      channel_(channel),
      word_(&job.memory().heap()[blocks[static_cast<std::size_t>(job.pe())] + offset]),
      address_{SymmetricMemory::heap_segment, offset},
      blocks_(blocks),
      my_ticket_(static_cast<std::uint32_t>(job.pe()) + 1) {}

Place Lock::word_on(int pe, std::size_t offset) const {
    const std::size_t block = blocks_.empty() ? 0 : blocks_[static_cast<std::size_t>(pe)];
    return job_.memory().on(pe, address_ + block + offset);
}

void Lock::acquire(bool threaded) {
    if (!enter_node()) {
        if (!threaded) throw Error("this PE already holds the lock at {}; clear it first", word_);
        job_.waiter().wait([&] { return enter_node(); });
    }
    const std::uint32_t last = on_tail(AtomicOp::swap, my_ticket_);
    if (last == 0) return;
    const int ahead = pe_in(last);
    on_node(ahead, AtomicOp::bit_or, my_ticket_);
    job_.waiter().wait([&] { return (on_node(job_.pe(), AtomicOp::load) & granted) != 0; },
                       [&](int pe) { return pe == ahead; });
}

bool Lock::try_acquire() {
    if (!enter_node()) return false;
    if (on_tail(AtomicOp::compare_swap, my_ticket_, 0) == 0) return true;
    on_node(job_.pe(), AtomicOp::store, 0);
    return false;
}

void Lock::release() {
    if ((on_node(job_.pe(), AtomicOp::load) & in_use) == 0) {
        throw Error("this PE does not hold the lock at {}; only its holder may clear it", word_);
    }
    channel_.flush();
    if (on_tail(AtomicOp::compare_swap, 0, my_ticket_) != my_ticket_) {
        std::uint32_t next = 0;
        job_.waiter().wait(
            [&] { return (next = on_node(job_.pe(), AtomicOp::load) & successor) != 0; });
        on_node(pe_in(next), AtomicOp::bit_or, granted);
    }
    on_node(job_.pe(), AtomicOp::store, 0);
}

std::uint32_t Lock::on_tail(AtomicOp op, std::uint32_t operand, std::uint32_t expected) {
    const std::size_t home =
        address_.offset / sizeof(std::uint64_t) % static_cast<std::size_t>(job_.pes());
    return channel_.atomic(op, word_on(static_cast<int>(home), 0), operand, expected);
}

std::uint32_t Lock::on_node(int pe, AtomicOp op, std::uint32_t operand) {
    return channel_.atomic(op, word_on(pe, sizeof(std::uint32_t)), operand);
}

bool Lock::enter_node() {
    const std::uint32_t node = on_node(job_.pe(), AtomicOp::compare_swap, in_use);
    if (node == 0) return true;
    if ((node & in_use) == 0 || (node & successor) > static_cast<std::uint32_t>(job_.pes())) {
        refuse_garbage();
    }
    return false;
}

int Lock::pe_in(std::uint32_t ticket) const {
    if (ticket > static_cast<std::uint32_t>(job_.pes()) || ticket == my_ticket_) refuse_garbage();
    return static_cast<int>(ticket) - 1;
}

void Lock::refuse_garbage() const {
    throw Error("the lock at {} holds garbage; set it to 0 on every PE before its first use",
                word_);
}

}  // namespace farside::job
