// The host's puts, gets and atomics.

#include <farside/nvshmem/host.h>

#include "nvshmem/process.hpp"
#include "nvshmem/proxy/alarm.hpp"

namespace farside::nvshmem {
namespace {

Place locate(const void* address, std::size_t bytes, int pe) {
    return library().taken_device().heap().locate(address, bytes, pe);
}

void put(void* dest, const void* source, std::size_t bytes, int pe, bool blocking) {
    if (bytes != 0) required(source, "source");
    library().taken_device().put(locate(dest, bytes, pe), source, bytes, job::Blocking{blocking});
}

void get(void* dest, const void* source, std::size_t bytes, int pe, bool blocking) {
    if (bytes != 0) required(dest, "dest");
    library().taken_device().get(dest, locate(source, bytes, pe), bytes, job::Blocking{blocking});
}

void order(void (Device::*operation)()) {
    if (Device* const device = library().device_if_taken()) (device->*operation)();
}

Place locate_strided(const void* first, const kernel::Strided& shape, std::ptrdiff_t stride,
                     int pe) {
    if (!shape.is_valid()) refuse_stride(std::min(shape.dest_stride, shape.source_stride));
    return locate(first, shape.span_of(stride), pe);
}

void put(void* dest, const void* source, const kernel::Strided& shape, int pe) {
    const Place to = locate_strided(dest, shape, shape.dest_stride, pe);
    if (shape.count != 0) library().taken_device().put(to, required(source, "source"), shape);
}

void get(void* dest, const void* source, const kernel::Strided& shape, int pe) {
    const Place from = locate_strided(source, shape, shape.source_stride, pe);
    if (shape.count != 0) library().taken_device().get(required(dest, "dest"), from, shape);
}

void update(const Atomic& atomic, const void* word, int pe, void* old) {
    const Place place = locate(word, atomic.width, pe);
    if (place.offset % atomic.width != 0) refuse_misaligned(word, atomic.width);
    library().taken_device().apply(atomic, place, old);
}

void give_signal(const std::uint64_t* word, std::uint64_t value, int op, int pe) {
    if (op != NVSHMEM_SIGNAL_SET && op != NVSHMEM_SIGNAL_ADD) refuse_signal(op);
    update({op == NVSHMEM_SIGNAL_SET ? AtomicOp::store : AtomicOp::add, sizeof value, value}, word,
           pe, nullptr);
}

}  // namespace
}  // namespace farside::nvshmem

using namespace farside::nvshmem;
using farside::kernel::Op;
using farside::kernel::Strided;

SERVICE(void*, locate, (const char* routine, const void* address, size_t bytes, int pe),
        locate(address, bytes, pe).mapped)
SERVICE(void, put,
        (const char* routine, void* dest, const void* source, size_t bytes, int pe, bool blocking),
        put(dest, source, bytes, pe, blocking))
SERVICE(void, get,
        (const char* routine, void* dest, const void* source, size_t bytes, int pe, bool blocking),
        get(dest, source, bytes, pe, blocking))
SERVICE(void, fence, (const char* routine), order(&Device::fence))
SERVICE(void, quiet, (const char* routine), order(&Device::quiet))
SERVICE(void, put_strided,
        (const char* routine, void* dest, const void* source, Strided shape, int pe),
        put(dest, source, shape, pe))
SERVICE(void, get_strided,
        (const char* routine, void* dest, const void* source, Strided shape, int pe),
        get(dest, source, shape, pe))
SERVICE(void, atomic,
        (const char* routine, Op op, const void* word, size_t bytes, int pe, uint64_t operand,
         uint64_t expected, void* old),
        update({op_for_engine(op), static_cast<uint8_t>(bytes), operand, expected}, word, pe, old))
SERVICE(void, signal, (const char* routine, uint64_t* word, uint64_t value, int op, int pe),
        give_signal(word, value, op, pe))
