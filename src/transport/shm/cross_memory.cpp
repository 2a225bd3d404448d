#include "transport/shm/cross_memory.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.hpp"

namespace farside::shm {
namespace {

iovec byte_at(std::uint64_t address) { return {reinterpret_cast<void*>(address), 1}; }
iovec gate_of(const Transfer& transfer) { return byte_at(transfer.key + os::page_size()); }
iovec near_data(const Transfer& transfer) { return {transfer.local.data(), transfer.local.size()}; }
iovec far_data(const Transfer& transfer) {
    return {reinterpret_cast<void*>(transfer.address), transfer.local.size()};
}

}  // namespace

Gate::Gate() : pages_(os::Mapping::try_allocate(2 * os::page_size())) {
    if (!pages_) throw Error(Fault::no_resources, "there is no memory for another peer");
}

// Other memory at its address would open it again.
Gate::~Gate() {
    if (closed_ && !holder_gone_) pages_.leave_mapped();
}

// A write marks its turnstile before it tries the gate, so it is either refused or seen here.
bool Gate::try_close() {
    closed_ = true;
    if (::mprotect(pages_.data() + os::page_size(), os::page_size(), PROT_NONE) != 0) return false;
    return std::ranges::all_of(pages_.range().first(turnstiles), [](std::byte& turnstile) {
        return std::atomic_ref(turnstile).load() == std::byte{0};
    });
}

CrossMemory::Outcome CrossMemory::copy(const Transfer& transfer) {
    pollfd ended{ended_.get(), POLLIN, 0};
    if (known_ended_ || ::poll(&ended, 1, 0) > 0) return Outcome::gone;
    if (!transfer.write) return read(transfer);

    // A connection has far fewer transfers under way than there are turnstiles.
    std::uint64_t taken = turnstiles_taken_.load();
    while (!turnstiles_taken_.compare_exchange_weak(taken, taken | (taken + 1))) {
    }
    const auto turnstile = static_cast<std::size_t>(std::countr_one(taken));
    const Outcome outcome = write(transfer, turnstile);
    turnstiles_taken_ &= ~(std::uint64_t{1} << turnstile);
    return outcome;
}

// What was read counts only if the gate was still open afterwards.
CrossMemory::Outcome CrossMemory::read(const Transfer& transfer) const {
    std::byte ignored{};
    const std::array near{iovec{&ignored, 1}, near_data(transfer), iovec{&ignored, 1}};
    const std::array far{gate_of(transfer), far_data(transfer), gate_of(transfer)};
    const ssize_t moved =
        ::process_vm_readv(process_, near.data(), near.size(), far.data(), far.size(), 0);
    return moved == std::ssize(transfer.local) + 2 ? Outcome::done : explain_failure(transfer);
}

CrossMemory::Outcome CrossMemory::write(const Transfer& transfer, std::size_t turnstile) const {
    std::byte in{1};
    std::byte out{0};
    const iovec mark = byte_at(transfer.key + turnstile);
    const std::array near{iovec{&in, 1}, iovec{&in, 1}, near_data(transfer), iovec{&out, 1}};
    const std::array far{mark, gate_of(transfer), far_data(transfer), mark};
    const ssize_t moved =
        ::process_vm_writev(process_, near.data(), near.size(), far.data(), far.size(), 0);
    if (moved == std::ssize(transfer.local) + 3) return Outcome::done;
    if (moved > 0) ::process_vm_writev(process_, &near.back(), 1, &mark, 1, 0);
    return explain_failure(transfer);
}

// The kernel also refuses some memory that loads and stores can reach.
CrossMemory::Outcome CrossMemory::explain_failure(const Transfer& transfer) const {
    std::array<std::byte, 2> ignored{};
    const iovec near{ignored.data(), ignored.size()};
    const std::array far{byte_at(transfer.key), gate_of(transfer)};
    const ssize_t moved = ::process_vm_readv(process_, &near, 1, far.data(), far.size(), 0);
    if (moved < 0 && errno == ESRCH) return Outcome::gone;
    return moved == 1 ? Outcome::shut_out : Outcome::forbidden;
}

}  // namespace farside::shm
