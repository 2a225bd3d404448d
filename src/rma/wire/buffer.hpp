#pragma once

#include <algorithm>
#include <memory>

#include "base/codec.hpp"
#include "base/poison.hpp"
#include "base/recycled.hpp"
#include "os/memory/mapping.hpp"

namespace farside::rma {

// Room for a message or a part of one.
class Buffer {
  public:
    Buffer() = default;
    // Uninitialised.
    explicit Buffer(std::size_t bytes, recycled::Pool& pool = recycled::Pool::common())
        : bytes_(static_cast<std::byte*>(pool.take(bytes)), {&pool, bytes}) {}

    static Buffer copy_of(ByteView bytes, recycled::Pool& pool = recycled::Pool::common()) {
        Buffer copy(bytes.size(), pool);
        std::copy_n(bytes.data(), bytes.size(), copy.data());  // ranges::copy would go byte by byte
        return copy;
    }

    explicit operator bool() const { return bytes_ != nullptr; }
    std::byte* data() const { return bytes_.get(); }
    std::size_t size() const { return bytes_ ? bytes_.get_deleter().size : 0; }
    os::Bytes view() const { return {data(), size()}; }

  private:
    struct Release {
        recycled::Pool* pool;
        std::size_t size;
        void operator()(std::byte* bytes) const noexcept {
            poison({bytes, size});
            pool->give_back(bytes, size);
        }
    };

    std::unique_ptr<std::byte, Release> bytes_;
};

}  // namespace farside::rma
