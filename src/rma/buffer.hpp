#pragma once

#include <cstddef>
#include <memory>

#include "base/poison.hpp"
#include "base/recycled.hpp"
#include "transport/rail.hpp"

namespace farside::rma {

// Room for a message or a part of one.
class Buffer {
  public:
    Buffer() = default;
    // Uninitialised.
    explicit Buffer(std::size_t bytes)
        : bytes_(static_cast<std::byte*>(recycled::take(bytes)), {bytes}) {}

    static Buffer copy_of(Parts parts) {
        std::size_t bytes = 0;
        for (const ByteView part : parts) bytes += part.size();
        Buffer whole(bytes);
        std::byte* end = whole.data();
        for (const ByteView part : parts) end = std::ranges::copy(part, end).out;
        return whole;
    }

    std::byte* data() const { return bytes_.get(); }
    ByteView view() const { return {data(), bytes_.get_deleter().size}; }

  private:
    struct Release {
        std::size_t size;
        void operator()(std::byte* bytes) const noexcept {
            poison({bytes, size});
            recycled::give_back(bytes, size);
        }
    };
    std::unique_ptr<std::byte, Release> bytes_;
};

}  // namespace farside::rma
