#pragma once

#include <pshmem.h>

#include "job/lifecycle/entry.hpp"

// pshmem_NAME, and shmem_NAME as an alias that a profiler may replace.
#define ALIASED_ENTRY(Result, name, parameters, prologue, ...)                    \
    ENTRY(Result, pshmem##name, "shmem" #name, parameters, prologue, __VA_ARGS__) \
    extern "C" __attribute__((weak, alias("pshmem" #name))) Result shmem##name parameters;

#define ROUTINE(Result, name, parameters, ...) \
    ALIASED_ENTRY(Result, name, parameters, , __VA_ARGS__)

// shmem_NAME and shmem_ctx_NAME. In both, the expression finds its context in `ctx`.
#define CTX_ROUTINE(Result, name, parameters, ...)                                            \
    ALIASED_ENTRY(Result, name, parameters, auto* const ctx = SHMEM_CTX_DEFAULT, __VA_ARGS__) \
    ROUTINE(Result, _ctx##name, (shmem_ctx_t ctx, FARSIDE_SHMEM_LIST parameters), __VA_ARGS__)

// A deprecated routine whose name lacks the prefix, and so has no pshmem_ form.
#define UNPREFIXED_ROUTINE(Result, name, parameters, ...) \
    ENTRY(Result, name, #name, parameters, , __VA_ARGS__)
