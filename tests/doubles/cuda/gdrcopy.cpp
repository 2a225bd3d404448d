// A stand-in for GDRCopy, over the one for the driver. A pin's handle is its address.

#include <cstdint>
#include <cstdlib>

#include "driver.hpp"

extern "C" {

void* gdr_open() { return std::getenv("DOUBLE_WITH_GDRCOPY"); }

int gdr_pin_buffer(void* /*session*/, std::uintptr_t start, std::size_t /*bytes*/,
                   std::uint64_t /*token*/, std::uint32_t /*space*/, unsigned long* pin) {
    *pin = start;
    return start % (64 << 10) != 0 ||
           gpu_double::view_of(reinterpret_cast<void*>(start)) == nullptr;
}
int gdr_unpin_buffer(void* /*session*/, unsigned long /*pin*/) { return 0; }

int gdr_map(void* /*session*/, unsigned long pin, std::byte** view, std::size_t /*bytes*/) {
    *view = gpu_double::view_of(reinterpret_cast<void*>(pin));
    return 0;
}
int gdr_unmap(void* /*session*/, unsigned long /*pin*/, void* /*view*/, std::size_t /*bytes*/) {
    return 0;
}

int gdr_copy_to_mapping(unsigned long /*pin*/, void* to, const void* from, std::size_t bytes) {
    gpu_double::copy(to, from, bytes);
    return 0;
}
int gdr_copy_from_mapping(unsigned long /*pin*/, void* to, const void* from, std::size_t bytes) {
    gpu_double::copy(to, from, bytes);
    return 0;
}
}
