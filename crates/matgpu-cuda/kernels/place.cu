// Runs strided copies: every widening, cast, byte swap, interleave, slice, transpose and padding on the GPU.
//
// At an edge, threads repeat elements instead of branching. That writes the same value to the same place.
#include "place/plan.cuh"

constexpr u32 DIRECT_BLOCK_STEPS = 8 * THREADS;
constexpr u32 TILE_ITEMS = IN_FLIGHT * THREADS;

// How a thread moves its items, in GROUPS of IN_FLIGHT.
struct AnyItems {
    using Value = u64;
    static constexpr u32 GROUPS = 1;

    __device__ static void read(const Copy& copy, const Addresses& from, Value (&values)[IN_FLIGHT]) { load_converted(copy, from, values); }
    __device__ static void write(const Copy& copy, const Addresses& to, const Value (&values)[IN_FLIGHT]) { store(copy, to, values); }
};

// Items of one or two bytes that move unchanged fill the bus only if more of them are in flight.
template <class T> struct NarrowItems {
    using Value = T;
    static constexpr u32 GROUPS = 4;

    __device__ static void read(const Copy&, const Addresses& from, Value (&values)[IN_FLIGHT]) { load_as<T>(from, values); }
    __device__ static void write(const Copy&, const Addresses& to, const Value (&values)[IN_FLIGHT]) { store_as<T>(to, values); }
};

// Which step of the axes a thread takes. It is past `x_count` for some in the last warps.
__device__ inline u32 index_of(const Copy& copy, u32 step) {
    const u32 together = copy.warps_together;
    if (together == 0) return step;
    const u32 group = __umul64hi(copy.axes[0].reciprocal, step / WARP);
    return (group * WARP + lane_index()) * together + (step / WARP - group * together);
}

template <class Items> __device__ inline void move_directly(const Copy& copy, const Offsets (&runs)[IN_FLIGHT], u32 first) {
    const u32 end = min(first + DIRECT_BLOCK_STEPS, copy.x_count + WARP * copy.warps_together);
#pragma unroll 1
    for (u32 step = first + threadIdx.x; step < end; step += Items::GROUPS * THREADS) {
        Addresses addresses;
        typename Items::Value values[Items::GROUPS][IN_FLIGHT];
        i64 to[Items::GROUPS];
#pragma unroll
        for (u32 group = 0; group < Items::GROUPS; group++) {
            const Offsets at = locate(copy, 0, copy.rank, min(index_of(copy, step + group * THREADS), copy.x_count - 1));
            each(runs, addresses, [&](const Offsets& run) { return run.from + at.from; });
            Items::read(copy, addresses, values[group]);
            to[group] = at.to;
        }
#pragma unroll
        for (u32 group = 0; group < Items::GROUPS; group++) {
            each(runs, addresses, [&](const Offsets& run) { return run.to + to[group]; });
            Items::write(copy, addresses, values[group]);
        }
    }
}

// For copies in which neighbouring threads are close together in both the source and the destination.
extern "C" __global__ void __launch_bounds__(THREADS, 4) place_direct(const __grid_constant__ Plan plan) {
    __shared__ Copy copy;
    __shared__ Offsets runs[IN_FLIGHT];
    const u32 first = find_copy(plan, copy) * DIRECT_BLOCK_STEPS;
    if (threadIdx.x < IN_FLIGHT) {
        const u32 step = min(threadIdx.x * copy.spread_count, copy.spread_last);
        runs[threadIdx.x] = {i64(copy.from) + step * copy.spread_stride.from, i64(copy.to) + step * copy.spread_stride.to};
    }
    __syncthreads();
    if (!copy.is_narrow) move_directly<AnyItems>(copy, runs, first);
    else if (size_of(copy.to_type) == 1) move_directly<NarrowItems<u8>>(copy, runs, first);
    else move_directly<NarrowItems<u16>>(copy, runs, first);
}

struct TileSpace {
    Offsets x[THREADS], y[THREADS];
    u64 items[TILE_ITEMS + THREADS];
};

template <class Items> __device__ inline void move_tile(const Copy& copy, TileSpace& space, u32 block) {
    using Value = typename Items::Value;
    constexpr u32 ITEMS = Items::GROUPS * TILE_ITEMS;
    const u32 thread = threadIdx.x, width_log2 = copy.tile_width_log2, width = 1 << width_log2, height = ITEMS >> width_log2;
    // An odd number of words or items, so that a column of the tile meets every bank.
    const u32 pitch = width + (sizeof(Value) < 4 ? 4 / sizeof(Value) : 1);
    Value* tile = (Value*)space.items;

    // The two ends of the block fill the two tables.
    const u32 backwards = THREADS - 1 - thread, tiles_across = (copy.x_count + width - 1) >> width_log2;
    if (thread < width) space.x[thread] = locate(copy, 0, copy.x_rank, min(block % tiles_across * width + thread, copy.x_count - 1));
    if (backwards < height) {
        space.y[backwards] = locate(copy, copy.x_rank, copy.rank, min(block / tiles_across * height + backwards, copy.y_count - 1));
    }
    __syncthreads();

    Addresses addresses;
    Value values[Items::GROUPS][IN_FLIGHT];
    const u32 x = thread & (width - 1), rows_apart = THREADS >> width_log2;
    const auto row = [&](u32 group, u32 k) { return (thread >> width_log2) + (group * IN_FLIGHT + k) * rows_apart; };
    const u64 from = copy.from + space.x[x].from;
#pragma unroll
    for (u32 group = 0; group < Items::GROUPS; group++) {
        for (u32 k = 0; k < IN_FLIGHT; k++) addresses[k] = from + space.y[row(group, k)].from;
        Items::read(copy, addresses, values[group]);
    }
#pragma unroll
    for (u32 group = 0; group < Items::GROUPS; group++) {
        for (u32 k = 0; k < IN_FLIGHT; k++) tile[row(group, k) * pitch + x] = values[group][k];
    }
    __syncthreads();

    const u32 y = thread & (height - 1), columns_apart = THREADS * width / ITEMS;
    const u64 to = copy.to + space.y[y].to;
#pragma unroll
    for (u32 group = 0; group < Items::GROUPS; group++) {
        for (u32 k = 0; k < IN_FLIGHT; k++) {
            const u32 column = thread * width / ITEMS + (group * IN_FLIGHT + k) * columns_apart;
            addresses[k] = to + space.x[column].to;
            values[0][k] = tile[y * pitch + column];
        }
        Items::write(copy, addresses, values[0]);
    }
}

// For transposes. The source is contiguous along x and the destination along y, so a block reads a
// tile along x into shared memory and writes it along y.
extern "C" __global__ void __launch_bounds__(THREADS, 3) place_tiled(const __grid_constant__ Plan plan) {
    __shared__ Copy copy;
    __shared__ TileSpace space;
    const u32 block = find_copy(plan, copy);
    if (!copy.is_narrow) move_tile<AnyItems>(copy, space, block);
    else if (size_of(copy.to_type) == 1) move_tile<NarrowItems<u8>>(copy, space, block);
    else move_tile<NarrowItems<u16>>(copy, space, block);
}
