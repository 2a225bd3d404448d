// What the kernel has mapped at some addresses.
#pragma once

#include "os/memory/mapping.hpp"

namespace farside::os {

enum class Protection : std::uint8_t { inaccessible, read_only, writable };

// Linux 6.11 can be asked about one mapping. Earlier ones only list them all, which is slow where
// there are thousands.
enum class Inquiry : bool { best, as_on_old_kernels };

struct Surroundings {
    Bytes mappings;       // the whole of each that the range touches
    Protection least;     // that any of them allows
    bool shared = false;  // another process could replace pages of one
};
// Just the range, writable and shared, if the kernel does not say.
Surroundings surroundings_of(Bytes range, Inquiry inquiry = Inquiry::best);

// The least that any of its pages allows. For a short range it is quick on any kernel since 5.14,
// but may make the pages exist.
Protection protection_of(Bytes range, Inquiry inquiry = Inquiry::best);

}  // namespace farside::os
