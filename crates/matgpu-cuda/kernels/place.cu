// Runs strided copies: every widening, cast, byte swap, interleave, slice, transpose and padding on the GPU.
//
// At an edge, threads repeat elements instead of branching. That writes the same value to the same place.
#include "place/direct.cuh"
#include "place/tiled.cuh"

// For copies in which neighbouring threads are close together in both the source and the destination.
extern "C" __global__ void __launch_bounds__(THREADS, 4) place_direct(const __grid_constant__ Plan plan) {
    __shared__ Copy copy;
    __shared__ Runs runs;
    const u32 first = find_copy(plan, copy) * DIRECT_BLOCK_STEPS;
    if (threadIdx.x < IN_FLIGHT) {
        const u32 step = min(threadIdx.x * copy.spread_count, copy.spread_last);
        runs.from[threadIdx.x] = copy.from + step * copy.spread_stride.from;
        runs.to[threadIdx.x] = copy.to + step * copy.spread_stride.to;
    }
    __syncthreads();
    const u32 end = min(first + DIRECT_BLOCK_STEPS, copy.x_count + WARP * copy.warps_together);
    if (copy.narrow_size == 0) convert_directly(copy, runs, first, end);
    else if (copy.narrow_size == 1) move_directly<u8>(copy, runs, first, end);
    else move_directly<u16>(copy, runs, first, end);
}

// For transposes. The source is contiguous along x and the destination along y, so a block reads a
// tile along x into shared memory and writes it along y.
extern "C" __global__ void __launch_bounds__(THREADS, 4) place_tiled(const __grid_constant__ Plan plan) {
    __shared__ Copy copy;
    __shared__ TileSpace space;
    const Tile tile = find_tile(copy, space, find_copy(plan, copy));
    if (copy.narrow_size == 0) convert_tile(copy, space, tile);
    else if (copy.narrow_size == 1) move_tile<u8>(copy, space, tile);
    else move_tile<u16>(copy, space, tile);
}
