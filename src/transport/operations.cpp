#include "transport/operations.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace farside {

Strides Strides::of_elements(std::size_t blocks, std::size_t block, std::ptrdiff_t to,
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

}  // namespace farside
