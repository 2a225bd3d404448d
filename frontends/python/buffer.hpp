#pragma once

#include <nanobind/ndarray.h>

#include "os/memory/mapping.hpp"
#include "python/gil.hpp"

namespace farside::python {

// The memory of an object that has the buffer protocol or DLPack. It keeps that in place, and must
// be destroyed with the interpreter's lock.
class Buffer {
  public:
    // Throws unless it is contiguous, on the host or a CUDA GPU, and writable if it is to be
    // written.
    Buffer(nb::handle source, bool to_write);

    os::Bytes range;
    bool writable = false;
    std::optional<int> gpu;

  private:
    struct Release {
        void operator()(Py_buffer* view) const;
    };

    void borrow_buffer();
    void borrow_dlpack();

    nb::object source_;
    std::unique_ptr<Py_buffer, Release> view_;
    nb::ndarray<nb::ro> tensor_;
};

// From a sequence of integers, or an array of them with one dimension. `what` is for errors.
std::vector<std::int64_t> integers_in(nb::handle source, const char* what);

inline std::span<const std::byte> view_of(const nb::bytes& bytes) {
    return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}
inline nb::bytes bytes_of(const Blob& blob) { return nb::bytes(blob.data(), blob.size()); }

}  // namespace farside::python
