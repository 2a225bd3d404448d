#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace farside {

// Objects that are used again and again, and that never move. Each has a `next_free` for the slab,
// and may have a set_index().
template <typename T>
class Slab {
  public:
    static constexpr unsigned index_bits = 22;

    // It is as it was given back.
    T& take() {
        ++taken_;
        if (free_ == nullptr) return grow();
        T& item = *free_;
        free_ = item.next_free;
        return item;
    }
    void give_back(T& item) {
        --taken_;
        item.next_free = free_;
        free_ = &item;
    }
    std::size_t taken() const { return taken_; }

    // Any thread may look up an index that it has been told of.
    const T& at(std::size_t index) const {
        const std::size_t chunk = chunk_of(index);
        return starts_[chunk][index + smallest_chunk - (smallest_chunk << chunk)];
    }
    T& at(std::size_t index) { return const_cast<T&>(std::as_const(*this).at(index)); }

  private:
    static constexpr std::size_t smallest_chunk = 8;  // and each is twice the last

    static std::size_t chunk_of(std::size_t index) {
        return std::bit_width((index / smallest_chunk) + 1) - 1;
    }

    [[gnu::noinline]] T& grow() {
        const std::size_t chunk = chunk_of(size_);
        std::vector<T>& items = chunks_.at(chunk);
        if (items.empty()) {
            items = std::vector<T>(smallest_chunk << chunk);
            starts_[chunk] = items.data();
        }
        T& item = items[size_ + smallest_chunk - (smallest_chunk << chunk)];
        if constexpr (requires { item.set_index(size_); }) item.set_index(size_);
        ++size_;
        return item;
    }

    T* free_ = nullptr;
    std::size_t taken_ = 0;
    std::size_t size_ = 0;
    std::array<T*, index_bits - 3> starts_{};
    std::array<std::vector<T>, index_bits - 3> chunks_;
};

}  // namespace farside
