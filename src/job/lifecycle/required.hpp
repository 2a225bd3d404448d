#pragma once

#include "base/error.hpp"

namespace farside::lifecycle {

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_null(const char* parameter) {
    throw Error("`{}` is a null pointer", parameter);
}

// Checks a routine's argument.
template <typename T>
T* required(T* pointer, const char* parameter) {
    if (pointer == nullptr) refuse_null(parameter);
    return pointer;
}

}  // namespace farside::lifecycle
