#include "armci/arguments.hpp"

#include "base/error.hpp"

namespace farside::armci {

void refuse_negative(const char* parameter, long value) {
    throw Error("`{}` is {}, and may not be negative; has it overflowed?", parameter, value);
}

void refuse_index(const char* parameter, int value, std::size_t count) {
    if (count == 0) throw Error("{} {} is out of range, since there is none", parameter, value);
    throw Error("{} {} is out of range; use 0 to {}", parameter, value, count - 1);
}

}  // namespace farside::armci
