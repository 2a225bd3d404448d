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
iovec gate_at(std::uint64_t key) { return byte_at(key + os::page_size()); }

}  // namespace

Gate::Gate() : pages_(os::Mapping::try_allocate(2 * os::page_size())) {
    if (!pages_) throw Error(Fault::no_resources, "there is no memory for another peer");
}

// Other memory at its address would open it again.
Gate::~Gate() {
    if (closed_ && !holder_gone_) pages_.leave_mapped();
}

int Gate::share() {
    if (!file_) file_.emplace(SharedGate::new_file());
    if (!shared_) shared_.emplace(file_->fd());
    return file_->fd();
}

// A write marks its turnstile before it tries the gate, so it is either refused or seen here.
bool Gate::try_close() {
    closed_ = true;
    if (::mprotect(pages_.data() + os::page_size(), os::page_size(), PROT_NONE) != 0) return false;
    if (shared_ && !shared_->try_close()) return false;
    return std::ranges::all_of(pages_.range().first(turnstiles), [](std::byte& turnstile) {
        return std::atomic_ref(turnstile).load() == std::byte{0};
    });
}

CrossMemory::Copy::Copy(bool write, std::uint64_t gate, std::size_t pieces)
    : write_(write), gate_(gate) {
    for (std::vector<iovec>* side : {&near_, &far_}) {
        side->reserve(pieces + 4);
        side->resize(write ? 2 : 1);
    }
}

void CrossMemory::Copy::add(os::Bytes local, std::uint64_t address) {
    near_.push_back({local.data(), local.size()});
    far_.push_back({reinterpret_cast<void*>(address), local.size()});
    bytes_ += local.size();
}

CrossMemory::Outcome CrossMemory::copy(Copy& copy) {
    pollfd ended{ended_.get(), POLLIN, 0};
    if (known_ended_ || ::poll(&ended, 1, 0) > 0) return Outcome::gone;
    if (!copy.write_) return read(copy);

    // A connection has far fewer transfers under way than there are turnstiles.
    std::uint64_t taken = turnstiles_taken_.load();
    while (!turnstiles_taken_.compare_exchange_weak(taken, taken | (taken + 1))) {
    }
    const auto turnstile = static_cast<std::size_t>(std::countr_one(taken));
    const Outcome outcome = write(copy, turnstile);
    turnstiles_taken_ &= ~(std::uint64_t{1} << turnstile);
    return outcome;
}

// What was read counts only if the gate was still open afterwards.
CrossMemory::Outcome CrossMemory::read(Copy& copy) const {
    std::byte ignored{};
    copy.near_.push_back(copy.near_[0] = {&ignored, 1});
    copy.far_.push_back(copy.far_[0] = gate_at(copy.gate_));
    const ssize_t moved = ::process_vm_readv(process_, copy.near_.data(), copy.near_.size(),
                                             copy.far_.data(), copy.far_.size(), 0);
    return std::cmp_equal(moved, copy.bytes_ + 2) ? Outcome::done : explain_failure(copy.gate_);
}

CrossMemory::Outcome CrossMemory::write(Copy& copy, std::size_t turnstile) const {
    std::byte in{1};
    std::byte out{0};
    const iovec mark = byte_at(copy.gate_ + turnstile);
    copy.near_[0] = copy.near_[1] = {&in, 1};
    copy.near_.push_back({&out, 1});
    copy.far_.push_back(copy.far_[0] = mark);
    copy.far_[1] = gate_at(copy.gate_);
    const ssize_t moved = ::process_vm_writev(process_, copy.near_.data(), copy.near_.size(),
                                              copy.far_.data(), copy.far_.size(), 0);
    if (std::cmp_equal(moved, copy.bytes_ + 3)) return Outcome::done;
    if (moved > 0) ::process_vm_writev(process_, &copy.near_.back(), 1, &mark, 1, 0);
    return explain_failure(copy.gate_);
}

// The kernel also refuses some memory that loads and stores can reach.
CrossMemory::Outcome CrossMemory::explain_failure(std::uint64_t gate) const {
    std::array<std::byte, 2> ignored{};
    const iovec near{ignored.data(), ignored.size()};
    const std::array far{byte_at(gate), gate_at(gate)};
    const ssize_t moved = ::process_vm_readv(process_, &near, 1, far.data(), far.size(), 0);
    if (moved < 0 && errno == ESRCH) return Outcome::gone;
    return moved == 1 ? Outcome::shut_out : Outcome::forbidden;
}

}  // namespace farside::shm
