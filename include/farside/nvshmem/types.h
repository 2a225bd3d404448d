// The types that routines are named for. Each table calls X(name, type).
#pragma once

#define FARSIDE_NVSHMEM_BITWISE_ATOMIC_TYPES(X) \
    X(uint, unsigned int)                       \
    X(ulong, unsigned long)                     \
    X(ulonglong, unsigned long long)            \
    X(int32, int32_t)                           \
    X(int64, int64_t)                           \
    X(uint32, uint32_t)                         \
    X(uint64, uint64_t)

#define FARSIDE_NVSHMEM_ATOMIC_TYPES(X)     \
    FARSIDE_NVSHMEM_BITWISE_ATOMIC_TYPES(X) \
    X(int, int)                             \
    X(long, long)                           \
    X(longlong, long long)                  \
    X(size, size_t)                         \
    X(ptrdiff, ptrdiff_t)

#define FARSIDE_NVSHMEM_REAL_TYPES(X) \
    X(float, float)                   \
    X(double, double)

#define FARSIDE_NVSHMEM_WAIT_TYPES(X) \
    FARSIDE_NVSHMEM_ATOMIC_TYPES(X)   \
    X(short, short)                   \
    X(ushort, unsigned short)

#define FARSIDE_NVSHMEM_INTEGER_TYPES(X) \
    FARSIDE_NVSHMEM_WAIT_TYPES(X)        \
    X(char, char)                        \
    X(schar, signed char)                \
    X(uchar, unsigned char)              \
    X(int8, int8_t)                      \
    X(int16, int16_t)                    \
    X(uint8, uint8_t)                    \
    X(uint16, uint16_t)

#define FARSIDE_NVSHMEM_TYPES(X)     \
    FARSIDE_NVSHMEM_INTEGER_TYPES(X) \
    FARSIDE_NVSHMEM_REAL_TYPES(X)

// They have no atomics and no waits.
#define FARSIDE_NVSHMEM_HALF_TYPES(X) \
    X(half, __half)                   \
    X(bfloat16, __nv_bfloat16)
