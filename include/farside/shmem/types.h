/* Part of shmem.h: the specification's tables of types. The declarations, the inline paths, the
 * generics and the library's entry points all come from here.
 *
 * A table calls X(TYPE, _typename, A) for each row. Names carry their underscore so that no macro
 * of the program's can collide with them. A DISTINCT table leaves out typedefs of its other rows.
 */
#ifndef FARSIDE_SHMEM_TYPES_H
#define FARSIDE_SHMEM_TYPES_H

/* NOLINTBEGIN(modernize-*): this is C */
#ifdef __GNUC__
__extension__ typedef float _Complex farside_shmem_complexf;
__extension__ typedef double _Complex farside_shmem_complexd;
#else
typedef float _Complex farside_shmem_complexf;
typedef double _Complex farside_shmem_complexd;
#endif

/* clang-format off */
#define FARSIDE_SHMEM_SIGNED(X, A) X(int, _int, A) X(long, _long, A) X(long long, _longlong, A)
#define FARSIDE_SHMEM_UNSIGNED(X, A) \
    X(unsigned int, _uint, A) X(unsigned long, _ulong, A) X(unsigned long long, _ulonglong, A)
#define FARSIDE_SHMEM_FLOATS(X, A) X(float, _float, A) X(double, _double, A)
#define FARSIDE_SHMEM_COMPLEX(X, A) \
    X(farside_shmem_complexf, _complexf, A) X(farside_shmem_complexd, _complexd, A)
#define FARSIDE_SHMEM_SHORTS(X, A) X(short, _short, A) X(unsigned short, _ushort, A)
#define FARSIDE_SHMEM_INT_8_16(X, A) X(int8_t, _int8, A) X(int16_t, _int16, A)
#define FARSIDE_SHMEM_INT_32_64(X, A) X(int32_t, _int32, A) X(int64_t, _int64, A)
#define FARSIDE_SHMEM_UINT_8_16(X, A) X(uint8_t, _uint8, A) X(uint16_t, _uint16, A)
#define FARSIDE_SHMEM_UINT_32_64(X, A) X(uint32_t, _uint32, A) X(uint64_t, _uint64, A)
#define FARSIDE_SHMEM_AMO_TYPEDEFS(X, A) \
    FARSIDE_SHMEM_INT_32_64(X, A) FARSIDE_SHMEM_UINT_32_64(X, A) \
    X(size_t, _size, A) X(ptrdiff_t, _ptrdiff, A)

/* Atomics. */
#define FARSIDE_SHMEM_AMO_DISTINCT(X, A) FARSIDE_SHMEM_SIGNED(X, A) FARSIDE_SHMEM_UNSIGNED(X, A)
#define FARSIDE_SHMEM_AMO(X, A) FARSIDE_SHMEM_AMO_DISTINCT(X, A) FARSIDE_SHMEM_AMO_TYPEDEFS(X, A)

/* Atomic fetch, set and swap. */
#define FARSIDE_SHMEM_EXTENDED_AMO_DISTINCT(X, A) \
    FARSIDE_SHMEM_FLOATS(X, A) FARSIDE_SHMEM_AMO_DISTINCT(X, A)
#define FARSIDE_SHMEM_EXTENDED_AMO(X, A) FARSIDE_SHMEM_FLOATS(X, A) FARSIDE_SHMEM_AMO(X, A)

#define FARSIDE_SHMEM_BITWISE_AMO_DISTINCT(X, A) \
    FARSIDE_SHMEM_UNSIGNED(X, A) FARSIDE_SHMEM_INT_32_64(X, A)
#define FARSIDE_SHMEM_BITWISE_AMO(X, A) \
    FARSIDE_SHMEM_BITWISE_AMO_DISTINCT(X, A) FARSIDE_SHMEM_UINT_32_64(X, A)

/* Wait and test. Arrays of shorts are an extension that programs for other libraries rely on. */
#define FARSIDE_SHMEM_WAIT_DISTINCT(X, A) FARSIDE_SHMEM_SHORTS(X, A) FARSIDE_SHMEM_AMO_DISTINCT(X, A)
#define FARSIDE_SHMEM_WAIT(X, A) FARSIDE_SHMEM_SHORTS(X, A) FARSIDE_SHMEM_AMO(X, A)

/* RMA, collectives that move data, and the minimum and maximum. */
#define FARSIDE_SHMEM_RMA_DISTINCT(X, A) \
    FARSIDE_SHMEM_FLOATS(X, A) X(long double, _longdouble, A) \
    X(char, _char, A) X(signed char, _schar, A) X(unsigned char, _uchar, A) \
    FARSIDE_SHMEM_WAIT_DISTINCT(X, A)
#define FARSIDE_SHMEM_RMA(X, A) \
    FARSIDE_SHMEM_RMA_DISTINCT(X, A) FARSIDE_SHMEM_INT_8_16(X, A) FARSIDE_SHMEM_UINT_8_16(X, A) \
    FARSIDE_SHMEM_AMO_TYPEDEFS(X, A)

/* Sums, products and scans. */
#define FARSIDE_SHMEM_ARITHMETIC_DISTINCT(X, A) \
    FARSIDE_SHMEM_RMA_DISTINCT(X, A) FARSIDE_SHMEM_COMPLEX(X, A)
#define FARSIDE_SHMEM_ARITHMETIC(X, A) FARSIDE_SHMEM_RMA(X, A) FARSIDE_SHMEM_COMPLEX(X, A)

#define FARSIDE_SHMEM_BITWISE_REDUCE_DISTINCT(X, A) \
    X(unsigned char, _uchar, A) X(unsigned short, _ushort, A) FARSIDE_SHMEM_INT_8_16(X, A) \
    FARSIDE_SHMEM_BITWISE_AMO_DISTINCT(X, A)
#define FARSIDE_SHMEM_BITWISE_REDUCE(X, A) \
    FARSIDE_SHMEM_BITWISE_REDUCE_DISTINCT(X, A) FARSIDE_SHMEM_UINT_8_16(X, A) \
    FARSIDE_SHMEM_UINT_32_64(X, A) X(size_t, _size, A)

/* For the deprecated routines. */
#define FARSIDE_SHMEM_OLD_EXTENDED_AMO(X, A) FARSIDE_SHMEM_FLOATS(X, A) FARSIDE_SHMEM_SIGNED(X, A)
#define FARSIDE_SHMEM_OLD_INTEGERS(X, A) X(short, _short, A) FARSIDE_SHMEM_SIGNED(X, A)
#define FARSIDE_SHMEM_OLD_ORDERED(X, A) \
    FARSIDE_SHMEM_OLD_INTEGERS(X, A) FARSIDE_SHMEM_FLOATS(X, A) X(long double, _longdouble, A)
#define FARSIDE_SHMEM_OLD_ARITHMETIC(X, A) FARSIDE_SHMEM_OLD_ORDERED(X, A) FARSIDE_SHMEM_COMPLEX(X, A)

/* Untyped routines: X(bits in the name, bytes in an element). */
#define FARSIDE_SHMEM_OLD_SIZES(X) X(32, 4) X(64, 8)
#define FARSIDE_SHMEM_SIZES(X) X(8, 1) X(16, 2) FARSIDE_SHMEM_OLD_SIZES(X) X(128, 16)
/* clang-format on */

/* Removes the parentheses around a list. */
#define FARSIDE_SHMEM_LIST(...) __VA_ARGS__
/* NOLINTEND(modernize-*) */

#endif
