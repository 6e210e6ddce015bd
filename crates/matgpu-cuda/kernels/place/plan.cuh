// The copies of one launch, as src/place.rs writes them, and how a block reads and writes for one.
#pragma once
#include "place/convert.cuh"

constexpr u32 THREADS = 256;
constexpr u32 MOST_AXES = 8;

struct Axis {
    i64 from_stride, to_stride;
    u64 reciprocal;  // 2^64 / count, rounded up: exact for 32-bit indices.
    u64 count;
};

struct Copy {
    u64 from, to;
    // The first `x_rank` axes have `x_count` steps in all, the others `y_count`.
    u32 x_count, y_count, x_rank, rank;
    u32 tile_width, tile_height;
    Scalar from_type, via_type, to_type;
    u32 swap, source_aligned, unused;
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

struct Offsets {
    i64 from, to;
};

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

// Where steps `index` of the axes `first..end` lead, the first varying fastest.
template <u32 N> __device__ inline void locate(const Copy& copy, u32 first, u32 end, u32 (&index)[N], Offsets (&at)[N]) {
    for (u32 k = 0; k < N; k++) at[k] = {0, 0};
#pragma unroll 1
    for (u32 a = first; a < end; a++) {
        const Axis axis = copy.axes[a];
        for (u32 k = 0; k < N; k++) {
            u32 step = index[k];
            if (a + 1 < end) {
                index[k] = __umul64hi(axis.reciprocal, step);
                step -= index[k] * u32(axis.count);
            }
            at[k].from += step * axis.from_stride;
            at[k].to += step * axis.to_stride;
        }
    }
}

// The type is chosen outside these loops, so that all of a thread's accesses are in flight at once.
template <class T, u32 N> __device__ inline void load_as(u64 base, const Offsets (&at)[N], u64 (&values)[N]) {
    for (u32 k = 0; k < N; k++) values[k] = __ldg((const T*)(base + at[k].from));
}

template <class T, u32 N>
__device__ inline void store_as(u64 base, const Offsets (&at)[N], const u64 (&values)[N]) {
    for (u32 k = 0; k < N; k++) __stwb((T*)(base + at[k].to), T(values[k]));
}

template <u32 N> __device__ inline void load_converted(const Copy& copy, const Offsets (&at)[N], u64 (&values)[N]) {
    Scalar type = copy.from_type;
    const u32 size = size_of(type);
    if (!copy.source_aligned) {
        for (u32 k = 0; k < N; k++) values[k] = 0;
#pragma unroll 1
        for (u32 byte = 0; byte < size; byte++) {
            for (u32 k = 0; k < N; k++) values[k] |= u64(__ldg((const u8*)(copy.from + at[k].from + byte))) << 8 * byte;
        }
    } else if (size == 8) load_as<u64>(copy.from, at, values);
    else if (size == 4) load_as<u32>(copy.from, at, values);
    else if (size == 2) load_as<u16>(copy.from, at, values);
    else load_as<u8>(copy.from, at, values);

    if (copy.swap) {
        for (u32 k = 0; k < N; k++) values[k] = swap_bytes(values[k], size);
    }
#pragma unroll 1
    for (u32 stage = 0; stage < 2; stage++) {
        const Scalar next = stage == 0 ? copy.via_type : copy.to_type;
        if (next == type) continue;
        for (u32 k = 0; k < N; k++) values[k] = convert(values[k], type, next);
        type = next;
    }
}

template <u32 N> __device__ inline void store(const Copy& copy, const Offsets (&at)[N], const u64 (&values)[N]) {
    const u32 size = size_of(copy.to_type);
    if (size == 8) store_as<u64>(copy.to, at, values);
    else if (size == 4) store_as<u32>(copy.to, at, values);
    else if (size == 2) store_as<u16>(copy.to, at, values);
    else store_as<u8>(copy.to, at, values);
}
