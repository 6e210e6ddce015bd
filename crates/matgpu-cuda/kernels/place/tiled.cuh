// One block's tile of a transpose.
#pragma once
#include "place/plan.cuh"

constexpr u32 TILE_ITEMS = IN_FLIGHT * THREADS;
constexpr u32 TILE_BYTES = 8 * TILE_ITEMS;  // Narrow items fill them.

struct alignas(16) TileSpace {
    i64 x_from[THREADS], x_to[THREADS], y_from[THREADS], y_to[THREADS];
    u64 items[TILE_ITEMS + THREADS];
};

struct Tile {
    u32 width_log2, width, height;
    u32 own_height;  // Without the rows that repeat the last.
};

// Fills the tables of where the tile's columns and rows are.
__device__ inline Tile find_tile(const Copy& copy, TileSpace& space, u32 block) {
    const u32 width_log2 = copy.tile_width_log2, width = 1 << width_log2;
    const u32 height = (copy.narrow_size ? TILE_BYTES / copy.narrow_size : TILE_ITEMS) >> width_log2;
    // Blocks go along the shorter side first, so that neighbours on both sides meet in the cache.
    const u32 across = (copy.x_count + width - 1) >> width_log2, down = (copy.y_count + height - 1) / height;
    const u32 inner = block % min(across, down), outer = block / min(across, down);
    const u32 first_x = (across <= down ? inner : outer) * width, first_y = (across <= down ? outer : inner) * height;
    // The two ends of the block fill the two tables.
    const u32 x = threadIdx.x, y = THREADS - 1 - x;
    if (x < width) {
        const Offsets at = locate(copy, 0, copy.x_rank, min(first_x + x, copy.x_count - 1));
        space.x_from[x] = copy.from + at.from, space.x_to[x] = copy.to + at.to;
    }
    if (y < height) {
        const Offsets at = locate(copy, copy.x_rank, copy.rank, min(first_y + y, copy.y_count - 1));
        space.y_from[y] = at.from, space.y_to[y] = at.to;
    }
    __syncthreads();
    return {width_log2, width, height, min(height, copy.y_count - first_y)};
}

__device__ inline void convert_tile(const Copy& copy, TileSpace& space, Tile tile) {
    // It is odd, so that a column of the tile meets every bank.
    const u32 pitch = tile.width + 1, thread = threadIdx.x;
    Addresses addresses;
    u64 values[IN_FLIGHT];

    const u32 x = thread & (tile.width - 1);
    const auto row = [&](u32 k) { return (thread + k * THREADS) >> tile.width_log2; };
    for (u32 k = 0; k < IN_FLIGHT; k++) addresses[k] = space.x_from[x] + space.y_from[row(k)];
    load_converted(copy, addresses, values);
    for (u32 k = 0; k < IN_FLIGHT; k++) space.items[row(k) * pitch + x] = values[k];
    __syncthreads();

    const u32 y = thread & (tile.height - 1);
    for (u32 k = 0; k < IN_FLIGHT; k++) {
        const u32 column = (thread + k * THREADS) * tile.width / TILE_ITEMS;
        addresses[k] = space.x_to[column] + space.y_to[y];
        values[k] = space.items[y * pitch + column];
    }
    store(copy, addresses, values);
}

// One thread's share of writing `len` bytes from shared memory to any address, in aligned words.
__device__ inline void write_word(const u32* words, u32 len, u64 to, u32 word) {
    const u32 head = (0 - to) % 4, tail = (len - head) % 4;
    if (head + 4 * word + 4 <= len) __stwb((u32*)(to + head) + word, __funnelshift_r(words[word], words[word + 1], 8 * head));
    if (word < head + tail) {
        const u32 byte = word < head ? word : len - 1 - (word - head);
        __stwb((u8*)to + byte, ((const u8*)words)[byte]);
    }
}

// Narrow items are packed into words, column by column, which they keep on their way out if they can.
template <class T> __device__ inline void move_tile(const Copy& copy, TileSpace& space, Tile tile) {
    constexpr u32 ITEMS = TILE_BYTES / sizeof(T), ROWS = ITEMS / THREADS, PER_WORD = 4 / sizeof(T);
    const u32 thread = threadIdx.x, column_words = tile.height / PER_WORD, pitch = column_words + 1;
    u32* words = (u32*)space.items;

    const u32 x = thread & (tile.width - 1), first_row = (thread >> tile.width_log2) * ROWS;
    u32 packed[ROWS / PER_WORD] = {};
#pragma unroll
    for (u32 row = 0; row < ROWS; row++) {
        const u32 item = __ldg((const T*)(space.x_from[x] + space.y_from[first_row + row]));
        packed[row / PER_WORD] |= item << row % PER_WORD * 8 * sizeof(T);
    }
    for (u32 word = 0; word < ROWS / PER_WORD; word++) words[x * pitch + first_row / PER_WORD + word] = packed[word];

    const i64 first_to = space.y_to[0];
    const u32 len = tile.own_height * sizeof(T);
    const bool is_in_place = thread >= tile.own_height || space.y_to[thread] == first_to + i64(thread * sizeof(T));
    if (__syncthreads_and(is_in_place && len >= 4)) {
#pragma unroll
        for (u32 k = 0; k < ROWS / PER_WORD; k++) {
            const u32 column = (thread + k * THREADS) * tile.width / (ITEMS / PER_WORD);
            write_word(words + column * pitch, len, space.x_to[column] + first_to, thread & (column_words - 1));
        }
        return;
    }
    const u32 y = thread & (tile.height - 1);
    const i64 to = space.y_to[y];
#pragma unroll 8
    for (u32 k = 0; k < ROWS; k++) {
        const u32 column = (thread + k * THREADS) * tile.width / ITEMS;
        __stwb((T*)(space.x_to[column] + to), ((const T*)(words + column * pitch))[y]);
    }
}
