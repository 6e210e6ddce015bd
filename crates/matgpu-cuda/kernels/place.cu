// Runs strided copies: every widening, cast, byte swap, interleave, slice, transpose and padding on the GPU.
//
// At an edge, threads repeat elements instead of branching. That writes the same value to the same place.
#include "place/plan.cuh"

constexpr u32 DIRECT_BLOCK_STEPS = 8 * THREADS;
constexpr u32 TILE_ITEMS = IN_FLIGHT * THREADS;

// For copies in which neighbouring threads are close together in both the source and the destination.
extern "C" __global__ void __launch_bounds__(THREADS, 4) place_direct(const __grid_constant__ Plan plan) {
    __shared__ Copy copy;
    __shared__ Offsets spread[IN_FLIGHT];
    const u32 first = find_copy(plan, copy) * DIRECT_BLOCK_STEPS;
    if (threadIdx.x < IN_FLIGHT) {
        const u32 step = min(threadIdx.x * copy.spread_count, copy.spread_last);
        spread[threadIdx.x] = {i64(copy.from) + step * copy.spread_stride.from, i64(copy.to) + step * copy.spread_stride.to};
    }
    __syncthreads();

    const u32 end = min(first + DIRECT_BLOCK_STEPS, copy.x_count + WARP * copy.warps_together);
#pragma unroll 1
    for (u32 step = first + threadIdx.x; step < end; step += THREADS) {
        u32 index = step;
        if (const u32 together = copy.warps_together) {
            const u32 group = __umul64hi(copy.axes[0].reciprocal, step / WARP);
            index = (group * WARP + lane_index()) * together + (step / WARP - group * together);
            if (index >= copy.x_count) continue;
        }
        const Offsets at = locate(copy, 0, copy.rank, index);
        u64 addresses[IN_FLIGHT], values[IN_FLIGHT];
        each(spread, addresses, [&](const Offsets& run) { return run.from + at.from; });
        load_converted(copy, addresses, values);
        each(spread, addresses, [&](const Offsets& run) { return run.to + at.to; });
        store(copy, addresses, values);
    }
}

// For transposes. The source is contiguous along x and the destination along y, so a block reads a
// tile along x into shared memory and writes it along y.
extern "C" __global__ void __launch_bounds__(THREADS, 4) place_tiled(const __grid_constant__ Plan plan) {
    __shared__ Copy copy;
    __shared__ Offsets x_offsets[THREADS], y_offsets[THREADS];
    __shared__ u64 tile[TILE_ITEMS + THREADS];

    const u32 block = find_copy(plan, copy), thread = threadIdx.x;
    const u32 width_log2 = copy.tile_width_log2, width = 1 << width_log2, height = TILE_ITEMS >> width_log2;
    const u32 tile_pitch = width + 1;  // Odd, so that a column of the tile meets every bank.
    // The two ends of the block fill the two tables.
    const u32 backwards = THREADS - 1 - thread, tiles_across = (copy.x_count + width - 1) >> width_log2;
    if (thread < width) {
        x_offsets[thread] = locate(copy, 0, copy.x_rank, min(block % tiles_across * width + thread, copy.x_count - 1));
    }
    if (backwards < height) {
        y_offsets[backwards] = locate(copy, copy.x_rank, copy.rank, min(block / tiles_across * height + backwards, copy.y_count - 1));
    }
    __syncthreads();

    u64 addresses[IN_FLIGHT], values[IN_FLIGHT];
    u32 x = thread & (width - 1), y = thread >> width_log2;
    const u32 rows_apart = height / IN_FLIGHT, columns_apart = width / IN_FLIGHT;
    for (u32 k = 0; k < IN_FLIGHT; k++) addresses[k] = copy.from + x_offsets[x].from + y_offsets[y + k * rows_apart].from;
    load_converted(copy, addresses, values);
    for (u32 k = 0; k < IN_FLIGHT; k++) tile[(y + k * rows_apart) * tile_pitch + x] = values[k];
    __syncthreads();

    x = thread * width / TILE_ITEMS, y = thread & (height - 1);
    for (u32 k = 0; k < IN_FLIGHT; k++) {
        addresses[k] = copy.to + y_offsets[y].to + x_offsets[x + k * columns_apart].to;
        values[k] = tile[y * tile_pitch + x + k * columns_apart];
    }
    store(copy, addresses, values);
}
