#pragma once

#include <cstddef>
#include <new>

#include "base/bytes.hpp"
#include "os/memory/mapping.hpp"

namespace farside::os {

// An array that starts as zero bytes, and costs memory only where it is written.
template <typename T>
class SparseArray {
  public:
    SparseArray() = default;
    explicit SparseArray(std::size_t size)
        : pages_(Mapping::try_allocate(align_up(size * sizeof(T), page_size()))) {
        if (!pages_) throw std::bad_alloc();
    }

    T& operator[](std::size_t index) const { return reinterpret_cast<T*>(pages_.data())[index]; }

  private:
    Mapping pages_;
};

}  // namespace farside::os
