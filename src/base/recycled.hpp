// Memory for what each operation needs. Blocks are kept for use again, so steady traffic never
// calls malloc, which takes locks, and gives pages back to the system only to fault them in again.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <deque>
#include <vector>

namespace farside::recycled {

// Any thread may use it.
class Pool {
  public:
    Pool() = default;
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;
    ~Pool();

    // For those who have none of their own. It lasts as long as the process.
    static Pool& common();

    void* take(std::size_t bytes);
    void give_back(void* block, std::size_t bytes) noexcept;

  private:
    // The spare blocks of one size. The last to come is the first to go, since it is still in the
    // cache.
    struct alignas(64) Shelf {
        struct Spare {
            Spare* next;
        };

        bool try_lock();
        void unlock() { held.store(false, std::memory_order_release); }

        std::atomic<bool> held = false;
        Spare* top = nullptr;
        std::size_t count = 0;
    };

    std::array<Shelf, 20> shelves_;  // sizes are powers of two
};

template <typename T>
struct Allocator {
    using value_type = T;

    Allocator() = default;
    template <typename Other>
    Allocator(const Allocator<Other>& /*other*/) {}

    // NOLINTBEGIN(*-sizeof-expression): containers also allocate pointers
    static T* allocate(std::size_t count) {
        return static_cast<T*>(Pool::common().take(count * sizeof(T)));
    }
    static void deallocate(T* block, std::size_t count) {
        Pool::common().give_back(block, count * sizeof(T));
    }
    // NOLINTEND(*-sizeof-expression)
    bool operator==(const Allocator&) const = default;
};

template <typename T>
using Vector = std::vector<T, Allocator<T>>;
template <typename T>
using Deque = std::deque<T, Allocator<T>>;

}  // namespace farside::recycled
