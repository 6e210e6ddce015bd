// Runs strided copies: every widening, cast, byte swap, interleave, slice, transpose and padding on the GPU.
//
// Where an index is past the end, a thread repeats its first element instead of branching. That writes
// the same value to the same place, and keeps the loops free of predicates.
#include "place/plan.cuh"

constexpr u32 IN_FLIGHT = 4;
constexpr u32 DIRECT_BLOCK_ITEMS = 8192;
constexpr u32 TILE_ITEMS = 2048;

// For copies whose source and destination are both contiguous in the same direction.
extern "C" __global__ void __launch_bounds__(THREADS) place_direct(const __grid_constant__ Plan plan) {
    __shared__ Copy copy;
    const u32 first = find_copy(plan, copy) * DIRECT_BLOCK_ITEMS;
    const u32 end = min(first + DIRECT_BLOCK_ITEMS, copy.x_count);
    for (u32 item = first + threadIdx.x; item < end; item += IN_FLIGHT * THREADS) {
        u32 index[IN_FLIGHT];
        Offsets at[IN_FLIGHT];
        u64 values[IN_FLIGHT];
        for (u32 k = 0; k < IN_FLIGHT; k++) index[k] = item + k * THREADS < end ? item + k * THREADS : item;
        locate(copy, 0, copy.rank, index, at);
        load_converted(copy, at, values);
        store(copy, at, values);
    }
}

// For transposes. The source is contiguous along x and the destination along y, so a block reads a
// tile along x into shared memory and writes it along y.
extern "C" __global__ void __launch_bounds__(THREADS) place_tiled(const __grid_constant__ Plan plan) {
    __shared__ Copy copy;
    __shared__ Offsets x_offsets[THREADS], y_offsets[THREADS];
    __shared__ u64 tile[TILE_ITEMS + THREADS];

    const u32 block = find_copy(plan, copy);
    const u32 tiles_across = (copy.x_count + copy.tile_width - 1) / copy.tile_width;
    const u32 left = block % tiles_across * copy.tile_width, top = block / tiles_across * copy.tile_height;
    const u32 width = min(copy.tile_width, copy.x_count - left), height = min(copy.tile_height, copy.y_count - top);
    const u32 tile_pitch = width | 1;  // Odd, so that a column of the tile meets every bank.

    if (threadIdx.x < width) {
        u32 index[] = {left + threadIdx.x};
        Offsets at[1];
        locate(copy, 0, copy.x_rank, index, at);
        x_offsets[threadIdx.x] = at[0];
    }
    if (threadIdx.x < height) {
        u32 index[] = {top + threadIdx.x};
        Offsets at[1];
        locate(copy, copy.x_rank, copy.rank, index, at);
        y_offsets[threadIdx.x] = at[0];
    }
    __syncthreads();

    Offsets at[IN_FLIGHT];
    u64 values[IN_FLIGHT];
    if (const u32 rows = THREADS / width; threadIdx.x < rows * width) {
        const u32 x = threadIdx.x % width;
        const i64 from = x_offsets[x].from;
        for (u32 y = threadIdx.x / width; y < height; y += IN_FLIGHT * rows) {
            u32 row[IN_FLIGHT];
            for (u32 k = 0; k < IN_FLIGHT; k++) {
                row[k] = y + k * rows < height ? y + k * rows : y;
                at[k].from = from + y_offsets[row[k]].from;
            }
            load_converted(copy, at, values);
            for (u32 k = 0; k < IN_FLIGHT; k++) tile[row[k] * tile_pitch + x] = values[k];
        }
    }
    __syncthreads();

    if (const u32 columns = THREADS / height; threadIdx.x < columns * height) {
        const u32 y = threadIdx.x % height;
        const i64 to = y_offsets[y].to;
        for (u32 x = threadIdx.x / height; x < width; x += IN_FLIGHT * columns) {
            for (u32 k = 0; k < IN_FLIGHT; k++) {
                const u32 column = x + k * columns < width ? x + k * columns : x;
                at[k].to = to + x_offsets[column].to;
                values[k] = tile[y * tile_pitch + column];
            }
            store(copy, at, values);
        }
    }
}
