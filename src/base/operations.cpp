#include "base/operations.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace farside {

Strides strides_of_elements(std::size_t blocks, std::size_t block, std::ptrdiff_t to,
                            std::ptrdiff_t from, std::size_t element_size) {
    const std::size_t block_bytes = total_bytes(block, element_size);
    const auto in_bytes = [&](std::ptrdiff_t stride) {
        std::ptrdiff_t bytes = 0;
        std::ptrdiff_t span = 0;
        if (blocks > 1 && (__builtin_mul_overflow(stride, element_size, &bytes) ||
                           __builtin_mul_overflow(bytes, blocks, &span) ||
                           __builtin_add_overflow(span, block_bytes, &span))) {
            throw Error("{} blocks at a stride of {} elements do not fit in memory", blocks,
                        stride);
        }
        return bytes;
    };
    return {blocks, block_bytes, in_bytes(to), in_bytes(from)};
}

Reach reach_of(std::size_t blocks, std::size_t block_bytes, std::ptrdiff_t stride) {
    const auto step = static_cast<std::size_t>(stride);
    const std::size_t to_last = total_bytes(blocks - 1, stride < 0 ? 0 - step : step);
    if (to_last + block_bytes < to_last) throw_too_many(blocks, block_bytes);
    return {stride < 0 ? to_last : 0, to_last + block_bytes};
}

}  // namespace farside
