#include "cpu/reduce_kernels.hpp"

namespace farside::cpu {
namespace {

template <ReduceOp op, typename T>
[[gnu::always_inline]] inline T apply(T left, T right) {
    // Narrow integers would be promoted to int, whose overflow is undefined.
    using Wide = std::conditional_t<std::integral<T> && sizeof(T) < sizeof(int), unsigned, T>;
    if constexpr (op == ReduceOp::bit_and) return left & right;
    if constexpr (op == ReduceOp::bit_or) return left | right;
    if constexpr (op == ReduceOp::bit_xor) return left ^ right;
    if constexpr (op == ReduceOp::min) return right < left ? right : left;
    if constexpr (op == ReduceOp::max) return right > left ? right : left;
    if constexpr (op == ReduceOp::sum) return static_cast<T>(Wide{left} + Wide{right});
    if constexpr (op == ReduceOp::product) return static_cast<T>(Wide{left} * Wide{right});
}

// One loop, which the compiler vectorises for each of the callers below.
template <ReduceOp op, typename T>
[[gnu::always_inline]] inline void combine(std::byte* out, const std::byte* left,
                                           const std::byte* right, std::size_t count) {
    T* results = reinterpret_cast<T*>(out);
    const T* lefts = reinterpret_cast<const T*>(left);
    const T* rights = reinterpret_cast<const T*>(right);
    for (std::size_t i = 0; i < count; ++i) results[i] = apply<op>(lefts[i], rights[i]);
}

template <ReduceOp op, typename T>
void portable(std::byte* out, const std::byte* left, const std::byte* right, std::size_t count) {
    combine<op, T>(out, left, right, count);
}

#ifdef __x86_64__
template <ReduceOp op, typename T>
[[gnu::target("avx2")]] void avx2(std::byte* out, const std::byte* left, const std::byte* right,
                                  std::size_t count) {
    combine<op, T>(out, left, right, count);
}

template <ReduceOp op, typename T>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] void avx512(std::byte* out,
                                                                  const std::byte* left,
                                                                  const std::byte* right,
                                                                  std::size_t count) {
    combine<op, T>(out, left, right, count);
}
#endif

template <ReduceOp op, typename T>
ReduceKernel kernel([[maybe_unused]] InstructionSet set) {
#ifdef __x86_64__
    // A vectorised complex product would fuse its steps, and round differently.
    if constexpr (std::is_arithmetic_v<T> || op == ReduceOp::sum) {
        if (set == InstructionSet::avx512) return {avx512<op, T>, sizeof(T)};
        if (set == InstructionSet::avx2) return {avx2<op, T>, sizeof(T)};
    }
#endif
    return {portable<op, T>, sizeof(T)};
}

// `Wrapping` is T without its sign, which only matters to comparisons.
template <typename T, typename Wrapping = T>
ReduceKernel kernel(ReduceOp op, InstructionSet set) {
    if (op == ReduceOp::sum) return kernel<ReduceOp::sum, Wrapping>(set);
    if (op == ReduceOp::product) return kernel<ReduceOp::product, Wrapping>(set);
    if constexpr (std::is_arithmetic_v<T>) {
        if (op == ReduceOp::min) return kernel<ReduceOp::min, T>(set);
        if (op == ReduceOp::max) return kernel<ReduceOp::max, T>(set);
    }
    if constexpr (std::integral<T>) {
        if (op == ReduceOp::bit_and) return kernel<ReduceOp::bit_and, Wrapping>(set);
        if (op == ReduceOp::bit_or) return kernel<ReduceOp::bit_or, Wrapping>(set);
        if (op == ReduceOp::bit_xor) return kernel<ReduceOp::bit_xor, Wrapping>(set);
    }
    return {nullptr, sizeof(T)};
}

}  // namespace

InstructionSet best_instruction_set() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        return InstructionSet::avx512;
    }
    if (__builtin_cpu_supports("avx2")) return InstructionSet::avx2;
#endif
    return InstructionSet::portable;
}

ReduceKernel reduce_kernel(ReduceOp op, ElementType type, InstructionSet set) {
    switch (type) {
        case ElementType::u8:
            return kernel<std::uint8_t>(op, set);
        case ElementType::u16:
            return kernel<std::uint16_t>(op, set);
        case ElementType::u32:
            return kernel<std::uint32_t>(op, set);
        case ElementType::u64:
            return kernel<std::uint64_t>(op, set);
        case ElementType::i8:
            return kernel<std::int8_t, std::uint8_t>(op, set);
        case ElementType::i16:
            return kernel<std::int16_t, std::uint16_t>(op, set);
        case ElementType::i32:
            return kernel<std::int32_t, std::uint32_t>(op, set);
        case ElementType::i64:
            return kernel<std::int64_t, std::uint64_t>(op, set);
        case ElementType::real:
            return kernel<float>(op, set);
        case ElementType::real_double:
            return kernel<double>(op, set);
        case ElementType::real_long:
            return kernel<long double>(op, set);
        case ElementType::complex:
            return kernel<ComplexFloat>(op, set);
        case ElementType::complex_double:
            return kernel<ComplexDouble>(op, set);
    }
    __builtin_unreachable();
}

}  // namespace farside::cpu
