// One block's steps of a copy that needs no tile.
#pragma once
#include "place/plan.cuh"

constexpr u32 DIRECT_BLOCK_STEPS = 8 * THREADS;
constexpr u32 NARROW_GROUPS = 4;  // Items of one or two bytes fill the bus only if so many times more are in flight.

// Where each run of the spread axis starts. A thread takes the same step of all of them.
struct alignas(16) Runs {
    Addresses from, to;
};

// Which step of the axes a thread takes. Some in the last warps repeat the last.
__device__ inline u32 index_of(const Copy& copy, u32 step) {
    if (const u32 together = copy.warps_together) {
        const u32 group = __umul64hi(copy.axes[0].reciprocal, step / WARP);
        step = (group * WARP + lane_index()) * together + (step / WARP - group * together);
    }
    return min(step, copy.x_count - 1);
}

__device__ inline void convert_directly(const Copy& copy, const Runs& runs, u32 first, u32 end) {
#pragma unroll 1
    for (u32 step = first + threadIdx.x; step < end; step += THREADS) {
        const Offsets at = locate(copy, 0, copy.rank, index_of(copy, step));
        Addresses addresses;
        u64 values[IN_FLIGHT];
        each(runs.from, addresses, [&](u64 run) { return run + at.from; });
        load_converted(copy, addresses, values);
        each(runs.to, addresses, [&](u64 run) { return run + at.to; });
        store(copy, addresses, values);
    }
}

// Narrow items are bound by accesses to the cache, which shared memory is part of. So a thread takes
// several steps at once, and reads each axis and run once for all of them.
template <class T> __device__ inline void move_directly(const Copy& copy, const Runs& runs, u32 first, u32 end) {
#pragma unroll 1
    for (u32 step = first + threadIdx.x; step < end; step += NARROW_GROUPS * THREADS) {
        u32 indices[NARROW_GROUPS];
        for (u32 group = 0; group < NARROW_GROUPS; group++) indices[group] = index_of(copy, step + group * THREADS);
        Offsets at[NARROW_GROUPS];
        locate_all(copy, 0, copy.rank, indices, at);
        T values[IN_FLIGHT][NARROW_GROUPS];
#pragma unroll
        for (u32 k = 0; k < IN_FLIGHT; k++) {
            const u64 run = runs.from[k];
            each(at, values[k], [&](const Offsets& one) { return __ldg((const T*)(run + one.from)); });
        }
#pragma unroll
        for (u32 k = 0; k < IN_FLIGHT; k++) {
            const u64 run = runs.to[k];
            for (u32 group = 0; group < NARROW_GROUPS; group++) __stwb((T*)(run + at[group].to), values[k][group]);
        }
    }
}
