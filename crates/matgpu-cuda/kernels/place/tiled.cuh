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
    u32 columns_left;  // In the copy, from the tile's first on.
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
    return {width_log2, width, height, min(height, copy.y_count - first_y), copy.x_count - first_x};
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

// Of `len` bytes that go from shared memory to any address, writes one aligned word.
__device__ inline void write_word(const u32* words, u32 len, u64 to, u32 word) {
    const u32 head = (0 - to) % 4;
    if (head + 4 * word + 4 <= len) __stwb((u32*)(to + head) + word, __funnelshift_r(words[word], words[word + 1], 8 * head));
}

constexpr u32 MOST_LEFT_OVER = 8;

// Writes one of the bytes that those words leave over at either end.
__device__ inline void write_left_over(const u32* words, u32 len, u64 to, u32 nth) {
    const u32 head = (0 - to) % 4, tail = (len - head) % 4, byte = nth < head ? nth : len - 1 - (nth - head);
    if (nth < head + tail) __stwb((u8*)to + byte, ((const u8*)words)[byte]);
}

// The 4 bytes from any address. It reads up to 3 more on either side, within their aligned words.
__device__ inline u32 read_word(u64 from) {
    return __funnelshift_r(__ldg((const u32*)(from & ~3ull)), __ldg((const u32*)(from + 3 & ~3ull)), 8 * u32(from));
}

// Turns the rows of a square of items, each row a word, into its columns.
template <class T> __device__ inline void turn(u32* square) {
    const auto zip = [&](u32 a, u32 b, u32 low, u32 high) {
        const u32 first = square[a], second = square[b];
        square[a] = __byte_perm(first, second, low), square[b] = __byte_perm(first, second, high);
    };
    if (sizeof(T) == 2) return zip(0, 1, 0x5410, 0x7632);
    zip(0, 1, 0x6240, 0x7351), zip(2, 3, 0x6240, 0x7351);
    zip(0, 2, 0x5410, 0x7632), zip(1, 3, 0x5410, 0x7632);
}

// Narrow items are read in squares of a word's side, and kept in words, column by column. They stay
// in words on their way out if they can.
template <class T> __device__ inline void move_tile(const Copy& copy, TileSpace& space, Tile tile) {
    constexpr u32 ITEMS = TILE_BYTES / sizeof(T), ROWS = ITEMS / THREADS, PER_WORD = 4 / sizeof(T), WORDS = ROWS / PER_WORD;
    const u32 thread = threadIdx.x, column_words = tile.height / PER_WORD, pitch = column_words + 1;
    u32* words = (u32*)space.items;

    const u32 x = thread * PER_WORD & (tile.width - 1);
    const auto square_row = [&](u32 k) { return (thread + k / PER_WORD * THREADS) * PER_WORD >> tile.width_log2; };
    const auto row_from = [&](u32 k) { return space.y_from[square_row(k) * PER_WORD + k % PER_WORD]; };
    const i64 from = space.x_from[x];
    // The last columns go item by item, so that nothing is read past the source.
    bool takes_words = x + 2 * PER_WORD <= tile.columns_left;
    for (u32 item = 1; item < PER_WORD; item++) takes_words &= space.x_from[x + item] == from + i64(item * sizeof(T));
    u32 packed[WORDS] = {};
    if (takes_words) {
#pragma unroll
        for (u32 k = 0; k < WORDS; k++) packed[k] = read_word(from + row_from(k));
    } else {
#pragma unroll 1
        for (u32 item = 0; item < PER_WORD; item++) {
#pragma unroll
            for (u32 k = 0; k < WORDS; k++) packed[k] |= u32(__ldg((const T*)(space.x_from[x + item] + row_from(k)))) << item * 8 * sizeof(T);
        }
    }
#pragma unroll
    for (u32 k = 0; k < WORDS; k++) {
        if (k % PER_WORD == 0) turn<T>(packed + k);
        words[(x + k % PER_WORD) * pitch + square_row(k)] = packed[k];
    }

    const i64 first_to = space.y_to[0];
    const u32 len = tile.own_height * sizeof(T);
    const bool is_in_place = thread >= tile.own_height || space.y_to[thread] == first_to + i64(thread * sizeof(T));
    if (__syncthreads_and(is_in_place && len >= 4)) {
#pragma unroll
        for (u32 k = 0; k < WORDS; k++) {
            const u32 column = (thread + k * THREADS) * tile.width / (ITEMS / PER_WORD);
            write_word(words + column * pitch, len, space.x_to[column] + first_to, thread & (column_words - 1));
        }
        for (u32 column = thread / MOST_LEFT_OVER; column < tile.width; column += THREADS / MOST_LEFT_OVER) {
            write_left_over(words + column * pitch, len, space.x_to[column] + first_to, thread % MOST_LEFT_OVER);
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
