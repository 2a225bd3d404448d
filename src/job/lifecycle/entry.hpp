#pragma once

#include <exception>

#include "job/lifecycle/call.hpp"
#include "job/lifecycle/ending.hpp"

// Defines a C function that returns the expression. Whatever is thrown below it ends the job here,
// under the routine's name.
#define ENTRY(Result, symbol, routine, parameters, prologue, ...) \
    extern "C" Result symbol parameters {                         \
        const ::farside::lifecycle::Call call(routine);           \
        try {                                                     \
            prologue;                                             \
            return __VA_ARGS__;                                   \
        } catch (const std::exception& error) {                   \
            ::farside::lifecycle::fail(error);                    \
        }                                                         \
    }
