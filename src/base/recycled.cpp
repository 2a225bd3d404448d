#include "base/recycled.hpp"

#include <algorithm>
#include <array>
#include <atomic>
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

// The spare blocks of one size. The last to come is the first to go, since it is still in the
// cache.
class alignas(64) Shelf {
  public:
    void* try_take() {
        const std::unique_lock lock(*this, std::try_to_lock);
        if (!lock || top_ == nullptr) return nullptr;
        --count_;
        return std::exchange(top_, top_->next);
    }
    bool try_keep(void* block, std::size_t most) {
        const std::unique_lock lock(*this, std::try_to_lock);
        if (!lock || count_ >= most) return false;
        ++count_;
        top_ = new (block) Spare{top_};
        return true;
    }

    // It gives up, because the holder may have lost its core, or been left behind by a fork.
    bool try_lock() {
        for (int tries = 0; tries < 64; ++tries) {
            if (!held_.exchange(true, std::memory_order_acquire)) return true;
        }
        return false;
    }
    void unlock() { held_.store(false, std::memory_order_release); }

  private:
    struct Spare {
        Spare* next;
    };

    std::atomic<bool> held_ = false;
    Spare* top_ = nullptr;
    std::size_t count_ = 0;
};

// Sizes are powers of two.
constinit std::array<Shelf, 20> shelves;

std::size_t order_of(std::size_t bytes) {
    return std::bit_width(std::max<std::size_t>(bytes, 32) - 1);
}

}  // namespace

void* take(std::size_t bytes) {
    if (bytes > largest_kept) return ::operator new(bytes);
    const std::size_t order = order_of(bytes);
    void* const spare = shelves.at(order).try_take();
    return spare != nullptr ? spare : ::operator new(std::size_t{1} << order);
}

void give_back(void* block, std::size_t bytes) noexcept {
    const std::size_t order = order_of(bytes);
    const std::size_t most = std::max<std::size_t>((4 * MiB) >> order, 48);
    if (bytes > largest_kept || !shelves.at(order).try_keep(block, most)) ::operator delete(block);
}

}  // namespace farside::recycled
