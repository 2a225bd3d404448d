#include "base/recycled.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "base/bytes.hpp"

namespace farside::recycled {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t largest_kept = 0;  // it would hide a use after free
#else
constexpr std::size_t largest_kept = 512 * KiB;
#endif

std::size_t order_of(std::size_t bytes) {
    return std::bit_width(std::max<std::size_t>(bytes, 32) - 1);
}

}  // namespace

// It gives up, because the holder may have lost its core, or been left behind by a fork.
bool Pool::Shelf::try_lock() {
    for (int tries = 0; tries < 64; ++tries) {
        if (!held.exchange(true, std::memory_order_acquire)) return true;
    }
    return false;
}

Pool::~Pool() {
    for (Shelf& shelf : shelves_) {
        while (shelf.top != nullptr) ::operator delete(std::exchange(shelf.top, shelf.top->next));
    }
}

Pool& Pool::common() {
    static auto* const pool = new Pool;
    return *pool;
}

void* Pool::take(std::size_t bytes) {
    if (bytes > largest_kept) return ::operator new(bytes);
    const std::size_t order = order_of(bytes);
    Shelf& shelf = shelves_.at(order);
    if (const std::unique_lock lock(shelf, std::try_to_lock); lock && shelf.top != nullptr) {
        --shelf.count;
        return std::exchange(shelf.top, shelf.top->next);
    }
    return ::operator new(std::size_t{1} << order);
}

void Pool::give_back(void* block, std::size_t bytes) noexcept {
    if (bytes <= largest_kept) {
        const std::size_t order = order_of(bytes);
        Shelf& shelf = shelves_.at(order);
        const std::unique_lock lock(shelf, std::try_to_lock);
        if (lock && shelf.count < std::max<std::size_t>((4 * MiB) >> order, 48)) {
            ++shelf.count;
            shelf.top = new (block) Shelf::Spare{shelf.top};
            return;
        }
    }
    ::operator delete(block);
}

}  // namespace farside::recycled
