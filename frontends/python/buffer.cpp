#include "python/buffer.hpp"

#include <nanobind/stl/vector.h>

#include "base/error.hpp"

namespace farside::python {
namespace {

constexpr const char* scattered =
    "the array is not contiguous; pass a contiguous one, or name its parts as pieces or pages";

std::string type_name_of(nb::handle object) { return nb::inst_name(object).c_str(); }

bool is_contiguous(const nb::ndarray<nb::ro>& tensor) {
    std::int64_t expected = 1;
    for (std::size_t axis = tensor.ndim(); axis-- != 0;) {
        if (tensor.shape(axis) != 1 && tensor.stride(axis) != expected) return tensor.size() == 0;
        expected *= static_cast<std::int64_t>(tensor.shape(axis));
    }
    return true;
}

// A format has the names of its fields between colons.
bool holds_objects(nb::handle array, const char* format) {
    if (format == nullptr) {
        const nb::object type = nb::getattr(array, "dtype", nb::none());
        return nb::getattr(type, "hasobject", nb::none()).is(Py_True);
    }
    bool in_name = false;
    for (const char letter : std::string_view(format)) {
        in_name = in_name != (letter == ':');
        if (letter == 'O' && !in_name) return true;
    }
    return false;
}

template <typename... Integers>
bool try_widen(const nb::ndarray<nb::ro>& array, std::vector<std::int64_t>& out) {
    const auto try_as = [&]<typename Integer>(Integer /*type*/) {
        if (array.dtype() != nb::dtype<Integer>()) return false;
        out.resize(array.size());
        const auto* const first = static_cast<const Integer*>(array.data());
        for (std::size_t i = 0; i < out.size(); ++i)
            out[i] =
                static_cast<std::int64_t>(first[static_cast<std::int64_t>(i) * array.stride(0)]);
        return true;
    };
    return (try_as(Integers()) || ...);
}

}  // namespace

void Buffer::Release::operator()(Py_buffer* view) const {
    PyBuffer_Release(view);
    delete view;
}

Buffer::Buffer(nb::handle source, bool to_write) : source_(nb::borrow(source)) {
    if (PyObject_CheckBuffer(source.ptr()) != 0) {
        borrow_buffer();
    } else if (nb::hasattr(source, "__dlpack__")) {
        borrow_dlpack();
    } else {
        throw nb::type_error(fmt::format("a {} has no memory to offer; pass an array, a tensor, or "
                                         "anything else with DLPack or the buffer protocol",
                                         type_name_of(source))
                                 .c_str());
    }
    if (to_write && !writable)
        throw Error("the array is read-only; pass a writable one, or register it with Rights.READ");
}

void Buffer::borrow_buffer() {
    view_.reset(new Py_buffer{});
    // NumPy has no format for some types, such as bfloat16.
    if (PyObject_GetBuffer(source_.ptr(), view_.get(), PyBUF_RECORDS_RO) != 0) {
        PyErr_Clear();
        if (PyObject_GetBuffer(source_.ptr(), view_.get(), PyBUF_STRIDED_RO) != 0)
            throw nb::python_error();
    }
    if (holds_objects(source_, view_->format))
        throw Error("the array holds Python objects; pass one of numbers");
    if (PyBuffer_IsContiguous(view_.get(), 'C') == 0) throw Error(scattered);
    range = {static_cast<std::byte*>(view_->buf), static_cast<std::size_t>(view_->len)};
    writable = view_->readonly == 0;
}

void Buffer::borrow_dlpack() {
    nb::ndarray<> for_writing;
    writable = nb::try_cast(source_, for_writing, false);
    if (writable) {
        tensor_ = nb::ndarray<nb::ro>(for_writing);
    } else if (!nb::try_cast(source_, tensor_, false)) {
        source_.attr("__dlpack__")();  // it knows best what is wrong
        throw Error("a {} gives no tensor through DLPack", type_name_of(source_));
    }
    const int device = tensor_.device_type();
    if (device == nb::device::cuda::value) {
        gpu = tensor_.device_id();
    } else if (device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
        throw Error(
            Fault::unsupported,
            "the tensor is on a device of DLPack's type {}; move it to the host or a CUDA GPU",
            device);
    }
    if (!is_contiguous(tensor_)) throw Error(scattered);
    const std::size_t bits = tensor_.size() * tensor_.dtype().bits * tensor_.dtype().lanes;
    range = {static_cast<std::byte*>(const_cast<void*>(tensor_.data())), bits / 8};
    if (range.data() == nullptr && !range.empty())
        throw Error("the tensor has no memory; pass one that has been allocated");
}

std::vector<std::int64_t> integers_in(nb::handle source, const char* what) {
    std::vector<std::int64_t> integers;
    nb::ndarray<nb::ro> array;
    const bool is_array = !nb::isinstance<nb::list>(source) && nb::try_cast(source, array, false);
    const bool valid =
        is_array ? array.ndim() == 1 && array.device_type() == nb::device::cpu::value &&
                       (array.size() == 0 ||
                        try_widen<std::int64_t, std::int32_t, std::uint64_t, std::uint32_t,
                                  std::int16_t, std::uint16_t>(array, integers))
                 : nb::try_cast(source, integers, true);
    if (valid) return integers;
    throw Error("{} must be a list of integers, or an array of them on the host with one dimension",
                what);
}

}  // namespace farside::python
