// Converts scalars, each held in the low bits of a word. It matches matgpu-core's convert.rs bit for bit.
#pragma once
#include "common.cuh"

enum Scalar : u32 { BOOL, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64 };

__device__ inline u32 size_of(Scalar type) {
    constexpr u64 SIZES = 0x8422842184211;  // One hex digit for each type, the first on the right.
    return SIZES >> 4 * type & 15;
}

__device__ inline u64 swap_bytes(u64 bits, u32 size) {
    u64 reversed = u64(__byte_perm(u32(bits), 0, 0x0123)) << 32 | __byte_perm(u32(bits >> 32), 0, 0x0123);
    return reversed >> (64 - 8 * size);
}

__device__ inline float half_to_float(u16 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

__device__ inline u16 float_to_half(float value) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

// Types are chosen outside these loops, so that a thread branches once for all its values.
template <class From, class To, u32 N, class Step> __device__ inline void each(const From (&from)[N], To (&to)[N], Step step) {
    for (u32 k = 0; k < N; k++) to[k] = step(from[k]);
}

// Sets the last bit of a truncated value if anything was lost, so that a later rounding is the only one.
__device__ inline u32 mark_inexact(float truncated, bool inexact) { return __float_as_uint(truncated) | inexact; }

template <u32 N> __device__ inline void shorten_singles(u64 (&values)[N], Scalar to) {
    if (to == F16) each(values, values, [](u32 single) { return float_to_half(__uint_as_float(single)); });
    if (to == BF16) each(values, values, [](u32 single) { return (single + 0x7fff + (single >> 16 & 1)) >> 16; });
}

struct Integer {
    u64 size;
    bool negative;

    __device__ u32 sign() const { return u32(negative) << 31; }
};

template <u32 N> __device__ inline void from_integers(const Integer (&from)[N], u64 (&values)[N], Scalar to) {
    const u64 largest = ~0ull >> (64 - 8 * size_of(to) + (to >= I8)), deepest = to >= I8 ? largest + 1 : 0;
    if (to == F64) each(from, values, [](Integer n) { return __double_as_longlong(__ull2double_rn(n.size)) | u64(n.sign()) << 32; });
    else if (to == F32) each(from, values, [](Integer n) { return __float_as_uint(__ull2float_rn(n.size)) | n.sign(); });
    else if (to == BOOL) each(from, values, [](Integer n) { return n.size != 0; });
    else if (to < F16) each(from, values, [&](Integer n) { return n.negative ? 0 - min(n.size, deepest) : min(n.size, largest); });
    else each(from, values, [](Integer n) {
        const float truncated = __ull2float_rz(n.size);
        return mark_inexact(truncated, __float2ull_rz(truncated) != n.size) | n.sign();
    });
}

// A NaN keeps its sign and the top of its payload and becomes quiet, as on a CPU.
__device__ __noinline__ u64 from_nan(u64 bits, Scalar from, Scalar to) {
    if (to < F16) return to == BOOL;
    const auto fraction_bits = [](Scalar type) { return type == F64 ? 52 : type == F32 ? 23 : type == F16 ? 10 : 7; };
    const u32 width = 8 * size_of(to), fraction = fraction_bits(to);
    const u64 quiet_nan = (~0ull >> (65 - width)) >> (fraction - 1) << (fraction - 1);
    const u64 sign = bits >> (8 * size_of(from) - 1) & 1, payload = bits << (64 - fraction_bits(from));
    return sign << (width - 1) | quiet_nan | payload >> (64 - fraction);
}

template <u32 N> __device__ inline void convert(u64 (&values)[N], Scalar from, Scalar to) {
    const u32 unused = 64 - 8 * size_of(from);
    Integer integers[N];
    if (from < F16) {
        if (from < I8) each(values, integers, [&](u64 bits) { return Integer{bits << unused >> unused, false}; });
        else each(values, integers, [&](u64 bits) {
            const i64 value = i64(bits << unused) >> unused;
            return Integer{value < 0 ? 0 - u64(value) : u64(value), value < 0};
        });
        from_integers(integers, values, to);
        return shorten_singles(values, to);
    }

    double exact[N];
    if (from == F64) each(values, exact, [](u64 bits) { return __longlong_as_double(bits); });
    else if (from == F16) each(values, exact, [](u64 bits) { return half_to_float(bits); });
    else each(values, exact, [&](u64 bits) { return __uint_as_float(u32(bits) << (unused - 32)); });

    u64 results[N];
    if (to == F64) each(exact, results, [](double x) { return __double_as_longlong(x); });
    else if (to == F32) each(exact, results, [](double x) { return __float_as_uint(__double2float_rn(x)); });
    else if (to == BOOL) each(exact, results, [](double x) { return x != 0; });
    else if (to >= F16) each(exact, results, [](double x) { return mark_inexact(__double2float_rz(x), __double2float_rz(x) != x); });
    else {
        constexpr double BELOW_HALF = 0.49999999999999994;
        each(exact, integers, [](double x) { return Integer{__double2ull_rz(fabs(x) + BELOW_HALF), x < 0}; });
        from_integers(integers, results, to);
    }
    shorten_singles(results, to);
    for (u32 k = 0; k < N; k++) values[k] = exact[k] == exact[k] ? results[k] : from_nan(values[k], from, to);
}
