#include "rma/buffer.hpp"

#include <array>
#include <atomic>

#include "base/poison.hpp"
#include "transport/address.hpp"

namespace farside::rma {
namespace {

constexpr std::size_t smallest_kept = 8192;

// Without a lock, which a fork could leave taken. The first are used most, and so stay in the
// cache.
constinit std::array<std::atomic<std::byte*>, 48> spares{};

std::byte* take(std::size_t size) {
    for (std::size_t i = 0; size == largest_batch && i < spares.size(); ++i) {
        if (spares.at(i).load(std::memory_order_relaxed) == nullptr) continue;
        if (std::byte* const spare = spares.at(i).exchange(nullptr)) return spare;
    }
    return static_cast<std::byte*>(::operator new(size));
}

}  // namespace

Buffer::Buffer(std::size_t bytes) {
    const std::size_t size = bytes < smallest_kept ? bytes : largest_batch;
    bytes_ = {take(size), {size}};
}

void Buffer::Release::operator()(std::byte* bytes) const noexcept {
    poison({bytes, size});
    for (std::size_t i = 0; size == largest_batch && i < spares.size(); ++i) {
        std::byte* none = nullptr;
        if (spares.at(i).load(std::memory_order_relaxed) == nullptr &&
            spares.at(i).compare_exchange_strong(none, bytes)) {
            return;
        }
    }
    ::operator delete(bytes);
}

}  // namespace farside::rma
