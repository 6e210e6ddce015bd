// Converts one scalar, held in the low bits of a word. It matches matgpu-core's convert.rs bit for bit.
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

// Sets the last bit of a truncated value if anything was lost, so that a later rounding is the only one.
__device__ inline u32 mark_inexact(float truncated, bool inexact) { return __float_as_uint(truncated) | inexact; }

__device__ inline u64 to_short_float(u32 odd_single, Scalar to) {
    if (to == F16) return float_to_half(__uint_as_float(odd_single));
    return (odd_single + 0x7fff + (odd_single >> 16 & 1)) >> 16;
}

__device__ inline u64 from_integer(bool negative, u64 size, Scalar to) {
    u32 sign = u32(negative) << 31;
    if (to == F64) return __double_as_longlong(__ull2double_rn(size)) | u64(sign) << 32;
    if (to == F32) return __float_as_uint(__ull2float_rn(size)) | sign;
    if (to >= F16) {
        float truncated = __ull2float_rz(size);
        return to_short_float(mark_inexact(truncated, __float2ull_rz(truncated) != size) | sign, to);
    }
    if (to == BOOL) return size != 0;
    u64 largest = ~0ull >> (64 - 8 * size_of(to));
    if (to < I8) return negative ? 0 : min(size, largest);
    return negative ? 0 - min(size, largest / 2 + 1) : min(size, largest / 2);
}

// A NaN keeps its sign and the top of its payload and becomes quiet, as on a CPU.
__device__ inline u64 from_nan(bool negative, u64 payload, Scalar to) {
    if (to < F16) return to == BOOL;
    u32 bits = 8 * size_of(to);
    u32 fraction_bits = to == F64 ? 52 : to == F32 ? 23 : to == F16 ? 10 : 7;
    u64 quiet_nan = (~0ull >> (65 - bits)) >> (fraction_bits - 1) << (fraction_bits - 1);
    return u64(negative) << (bits - 1) | quiet_nan | payload >> (64 - fraction_bits);
}

__device__ inline u64 from_float(double value, Scalar to) {
    if (to == F64) return __double_as_longlong(value);
    if (to == F32) return __float_as_uint(__double2float_rn(value));
    if (to >= F16) {
        float truncated = __double2float_rz(value);
        return to_short_float(mark_inexact(truncated, truncated != value), to);
    }
    if (to == BOOL) return value != 0;
    constexpr double BELOW_HALF = 0.49999999999999994;
    return from_integer(value < 0, __double2ull_rz(fabs(value) + BELOW_HALF), to);
}

__device__ inline u64 convert(u64 bits, Scalar from, Scalar to) {
    u32 unused = 64 - 8 * size_of(from);
    u64 top_aligned = bits << unused;
    bool negative = from >= I8 && i64(top_aligned) < 0;
    if (from < F16) return from_integer(negative, negative ? 0 - u64(i64(top_aligned) >> unused) : top_aligned >> unused, to);
    double value = from == F64   ? __longlong_as_double(bits)
                   : from == F16 ? half_to_float(bits)
                                 : __uint_as_float(top_aligned >> 32);
    if (value == value) return from_float(value, to);
    return from_nan(negative, top_aligned << (from == F64 ? 12 : from == F16 ? 6 : 9), to);
}
