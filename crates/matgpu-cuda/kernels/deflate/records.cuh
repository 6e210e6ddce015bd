// What the kernels share with each other and with `src/deflate/mod.rs`.
#pragma once
#include "common.cuh"

constexpr u32 END_OF_BLOCK = 256, LITERAL_SYMBOLS = 286, DISTANCE_SYMBOLS = 30, SYMBOLS = LITERAL_SYMBOLS + DISTANCE_SYMBOLS;
constexpr u32 PRECODE_SYMBOLS = 19;
constexpr u32 WINDOW = 32768, SHORTEST_MATCH = 3, LONGEST_MATCH = 258;

// A token below 256 is a literal. A match is two tokens, each of which can be encoded alone.
constexpr u32 LENGTH_TOKEN = 0x100;     // Plus the length less 3.
constexpr u32 DISTANCE_TOKEN = 0x8000;  // Plus the distance less 1.

// Some bits to write, in the low three bytes, and their number.
typedef u32 Field;
__device__ inline Field field(u32 bits, u32 count) { return bits | count << 24; }
__device__ inline u32 bits_of(Field field) { return field & 0xffffff; }
__device__ inline u32 count_of(Field field) { return field >> 24; }

struct Plan {
    Field codes[SYMBOLS];
    Field header[2 + PRECODE_SYMBOLS + SYMBOLS];
    u32 header_count, token_count;
};

struct Summary {
    u32 deflated_len;
    u32 adler32;
};

struct Batch {
    const u8* input;  // Aligned to 8 bytes, and readable for 512 past its end.
    u16* tokens;      // One for each byte of input.
    Plan* plans;
    Summary* summaries;
    u8* output;
    u32 len, unit_len;
    u32 element_size;
    // Whether the units continue one stream, and may refer to each other. Else each is a zlib stream.
    u32 is_one_stream;
};

static_assert(sizeof(Plan) == 2620 && sizeof(Summary) == 8 && sizeof(Batch) == 56, "as in src/deflate/mod.rs");

// The symbol of a token, among the literals, lengths and distances together, and the bits after its code.
struct Symbol {
    u32 index, extra, extra_count;
};

__device__ inline Symbol symbol_of(u32 token) {
    if (token < LENGTH_TOKEN) return {token, 0, 0};
    if (token == LENGTH_TOKEN + LONGEST_MATCH - SHORTEST_MATCH) return {LITERAL_SYMBOLS - 1, 0, 0};
    // Each doubling of a length has four symbols, and of a distance two.
    const bool is_length = token < DISTANCE_TOKEN;
    const u32 value = token - (is_length ? LENGTH_TOKEN : DISTANCE_TOKEN), fine_bits = is_length ? 2 : 1;
    const u32 extra_count = 31 - __clz(value >> fine_bits | 1);
    const u32 first = is_length ? END_OF_BLOCK + 1 : LITERAL_SYMBOLS;
    return {first + (extra_count << fine_bits) + (value >> extra_count), value & ((1 << extra_count) - 1), extra_count};
}
