#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

// Memory for what each operation needs. Blocks are kept for use again, so steady traffic never
// calls malloc, which takes locks, and gives pages back to the system only to fault them in again.
namespace farside::recycled {

void* take(std::size_t bytes);
void give_back(void* block, std::size_t bytes) noexcept;

template <typename T>
struct Allocator {
    using value_type = T;

    Allocator() = default;
    template <typename Other>
    Allocator(const Allocator<Other>& /*other*/) {}

    // NOLINTBEGIN(*-sizeof-expression): containers also allocate pointers
    static T* allocate(std::size_t count) { return static_cast<T*>(take(count * sizeof(T))); }
    static void deallocate(T* block, std::size_t count) { give_back(block, count * sizeof(T)); }
    // NOLINTEND(*-sizeof-expression)
    bool operator==(const Allocator&) const = default;
};

template <typename T>
using Vector = std::vector<T, Allocator<T>>;
template <typename T>
using Deque = std::deque<T, Allocator<T>>;
template <typename Key, typename T>
using Map = std::map<Key, T, std::less<>, Allocator<std::pair<const Key, T>>>;
template <typename Key, typename T>
using HashMap =
    std::unordered_map<Key, T, std::hash<Key>, std::equal_to<>, Allocator<std::pair<const Key, T>>>;

template <typename T>
std::shared_ptr<T> make_shared() {
    return std::allocate_shared<T>(Allocator<T>());
}

}  // namespace farside::recycled
