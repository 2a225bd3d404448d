#pragma once

#include <cstddef>
#include <memory>

namespace farside::rma {

// Uninitialised room for up to a batch. A few of the largest are kept for use again, since malloc
// would give their pages back to the system and then fault them in again.
class Buffer {
  public:
    Buffer() = default;
    explicit Buffer(std::size_t bytes);

    std::byte* data() const { return bytes_.get(); }

  private:
    struct Release {
        std::size_t size;
        void operator()(std::byte* bytes) const noexcept;
    };
    std::unique_ptr<std::byte, Release> bytes_;
};

}  // namespace farside::rma
