#pragma once

#include <cstring>

#include "base/bytes.hpp"
#include "rma/wire/buffer.hpp"

namespace farside::nccl {

// A message, and the box that it is for.
struct Addressed {
    static constexpr std::size_t overhead = 8 + 2;

    std::uint64_t box = 0;
    ByteView text;

    // Takes the first off a bundle's bytes. Throws if they are malformed.
    static Addressed take_from(ByteView& bundle) {
        Addressed first;
        Decoder{bundle, "message of the NCCL plugin"}(first.box, first.text);
        bundle = bundle.subspan(overhead + first.text.size());
        return first;
    }
};

// Addressed messages, one after the other. An active message is one bundle.
class Bundle {
  public:
    ByteView view() const { return {bytes_.data(), size_}; }
    void truncate(std::size_t size) { size_ = size; }

    // `write(encoder)` gives the message's text. Returns its size.
    template <typename Write>
    std::size_t add(std::uint64_t box, Write write) {
        Encoder encoder(*this);
        encoder(box, std::uint16_t{0});
        const std::size_t start = size_;
        write(encoder);
        const auto count = static_cast<std::uint16_t>(size_ - start);
        std::memcpy(bytes_.data() + start - sizeof count, &count, sizeof count);
        return size_ - start;
    }
    [[gnu::always_inline]] void append(const void* from, std::size_t bytes) {
        if (size_ + bytes > capacity_) grow(size_ + bytes);
        if (bytes != 0) std::memcpy(bytes_.data() + size_, from, bytes);
        size_ += bytes;
    }

  private:
    [[gnu::noinline]] void grow(std::size_t needed) {
        rma::Buffer larger(capacity_ = std::max(4 * needed, KiB));
        std::copy_n(bytes_.data(), size_, larger.data());
        bytes_ = std::move(larger);
    }

    rma::Buffer bytes_;
    std::size_t size_ = 0;
    std::size_t capacity_ = 0;
};

}  // namespace farside::nccl
