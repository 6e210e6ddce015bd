// The copies of one launch, as src/place/plan.rs writes them, and how a block reads and writes for one.
#pragma once
#include "place/convert.cuh"

constexpr u32 THREADS = 256;
constexpr u32 IN_FLIGHT = 8;  // The items that a thread moves at once.
constexpr u32 MOST_AXES = 8;

struct Axis {
    i64 from_stride, to_stride;
    u64 reciprocal;  // 2^64 / count, rounded up: exact for 32-bit indices.
    u64 count;
};

struct Offsets {
    i64 from, to;
};

struct Copy {
    u64 from, to;
    // The first `x_rank` axes have `x_count` steps in all, the others `y_count`.
    u32 x_count, y_count, x_rank, rank;
    u32 tile_width_log2;
    // In a direct copy, if it is not 0, so many warps each take one step of the short first axis.
    u32 warps_together;
    // In a direct copy, one axis has only its first `spread_count` steps. A thread also takes the
    // same step of each later such run, of which the last starts at `spread_last`.
    u32 spread_count, spread_last;
    Scalar from_type, via_type, to_type;
    u8 swap, source_aligned;
    u8 narrow_size;  // 1 or 2 for items of that size that move unchanged, and else 0.
    u8 unused;
    Offsets spread_stride;
    Axis axes[MOST_AXES];  // In a list, only `rank` of them are there.
};

struct ListEntry {
    u32 first_block, word_offset;
};

struct Plan {
    // Null when there is only one copy, which saves a transfer.
    const ListEntry* list;
    u64 len;
    Copy only;
};

// src/place/plan.rs has the same sizes.
static_assert(sizeof(Axis) == 32 && sizeof(Copy) == 336 && sizeof(ListEntry) == 8 && sizeof(Plan) == 352);

// Loads this block's copy and gives the block's number within it.
__device__ inline u32 find_copy(const Plan& plan, Copy& copy) {
    constexpr u32 WORDS = sizeof(Copy) / 8;
    const u64* words = (const u64*)&plan.only;
    u32 first_block = 0;
    if (plan.list) {
        u32 low = 0;
        for (u32 high = plan.len; high - low > 1;) {
            u32 middle = (low + high) / 2;
            if (plan.list[middle].first_block <= blockIdx.x) low = middle; else high = middle;
        }
        first_block = plan.list[low].first_block;
        words = (const u64*)plan.list + plan.list[low].word_offset;
    }
    if (threadIdx.x < WORDS) ((u64*)&copy)[threadIdx.x] = words[threadIdx.x];
    __syncthreads();
    return blockIdx.x - first_block;
}

// Where these steps of the axes `first..end` lead, the first axis varying fastest. It uses the indices up.
template <u32 N> __device__ inline void locate_all(const Copy& copy, u32 first, u32 end, u32 (&indices)[N], Offsets (&at)[N]) {
    for (u32 n = 0; n < N; n++) at[n] = {0, 0};
#pragma unroll 1
    for (u32 a = first; a < end; a++) {
        const Axis axis = copy.axes[a];
        for (u32 n = 0; n < N; n++) {
            const u32 outer = a + 1 < end ? __umul64hi(axis.reciprocal, indices[n]) : 0, step = indices[n] - outer * u32(axis.count);
            at[n].from += step * axis.from_stride;
            at[n].to += step * axis.to_stride;
            indices[n] = outer;
        }
    }
}

__device__ inline Offsets locate(const Copy& copy, u32 first, u32 end, u32 index) {
    u32 indices[] = {index};
    Offsets at[1];
    locate_all(copy, first, end, indices, at);
    return at[0];
}

using Addresses = u64[IN_FLIGHT];

// The type is chosen outside these loops, so that all of a thread's accesses are in flight at once.
template <class T> __device__ inline void load_as(const Addresses& addresses, u64 (&values)[IN_FLIGHT]) {
    each(addresses, values, [](u64 address) { return __ldg((const T*)address); });
}

template <class T> __device__ inline void store_as(const Addresses& addresses, const u64 (&values)[IN_FLIGHT]) {
    for (u32 k = 0; k < IN_FLIGHT; k++) __stwb((T*)addresses[k], T(values[k]));
}

__device__ inline void load_converted(const Copy& copy, const Addresses& addresses, u64 (&values)[IN_FLIGHT]) {
    Scalar type = copy.from_type;
    const u32 size = size_of(type);
    if (!copy.source_aligned) {
        for (u32 k = 0; k < IN_FLIGHT; k++) values[k] = 0;
#pragma unroll 1
        for (u32 byte = 0; byte < size; byte++) {
            for (u32 k = 0; k < IN_FLIGHT; k++) values[k] |= u64(__ldg((const u8*)(addresses[k] + byte))) << 8 * byte;
        }
    } else if (size == 8) load_as<u64>(addresses, values);
    else if (size == 4) load_as<u32>(addresses, values);
    else if (size == 2) load_as<u16>(addresses, values);
    else load_as<u8>(addresses, values);

    if (copy.swap) each(values, values, [&](u64 bits) { return swap_bytes(bits, size); });
#pragma unroll 1
    for (Scalar next = copy.via_type; next != type || type != copy.to_type; type = next, next = copy.to_type) {
        if (next != type) convert(values, type, next);
    }
}

__device__ inline void store(const Copy& copy, const Addresses& addresses, const u64 (&values)[IN_FLIGHT]) {
    const u32 size = size_of(copy.to_type);
    if (size == 8) store_as<u64>(addresses, values);
    else if (size == 4) store_as<u32>(addresses, values);
    else if (size == 2) store_as<u16>(addresses, values);
    else store_as<u8>(addresses, values);
}
