// The header of a dynamic block, read by one thread and held to zlib's rules.
#pragma once
#include "inflate/bits.cuh"

constexpr u32 END_OF_BLOCK = 256;

// The code in which the other code lengths are written: 19 symbols of up to 7 bits.
struct Precode {
    u32 limits[7];  // Left-aligned codes below limits[n] have at most n + 1 bits.
    u64 biases;     // A byte for each length, from a code to its place in `sorted`.

    // `stored` holds three bits for each length. Only a complete code is valid.
    __device__ bool build(u64 stored, u8 (&sorted)[19]) {
        constexpr u32 POSITION_OF[19] = {3, 17, 15, 13, 11, 9, 7, 5, 4, 6, 8, 10, 12, 14, 16, 18, 0, 1, 2};
        u64 counts = 0, places = 0;
        for (u32 i = 0; i < 19; i++) counts += 1ull << 8 * (stored >> 3 * i & 7);
        u32 code = 0, place = 0;
        biases = 0;
#pragma unroll
        for (u32 length = 1; length <= 7; length++) {
            const u32 count = counts >> 8 * length & 255;
            places |= u64(place) << 8 * length;
            biases |= u64((place - code) & 255) << 8 * length;
            place += count;
            limits[length - 1] = (code + count) << (7 - length);
            code = (code + count) * 2;
        }
#pragma unroll
        for (u32 symbol = 0; symbol < 19; symbol++) {
            const u32 length = stored >> 3 * POSITION_OF[symbol] & 7;
            if (length) sorted[places >> 8 * length & 255] = symbol;
            places += u64(length != 0) << 8 * length;
        }
        return limits[6] == 128;
    }

    // The place in `sorted` of the code at the front of `bits`.
    __device__ u32 read(u32 bits, u32& length) const {
        const u32 code = __brev(bits) >> 25;
        length = 1;
#pragma unroll
        for (u32 n = 0; n < 6; n++) length += code >= limits[n];
        return (u32(biases >> 8 * length) + (code >> (7 - length))) & 255;
    }
};

// How much of its code space a set of lengths takes.
struct CodeSpace {
    static constexpr u32 FULL = 1 << 15;
    u32 taken = 0, codes = 0;

    __device__ void add(u32 length, u32 count) {
        count = length ? count : 0;
        taken += count * (FULL >> length), codes += count;
    }

    // zlib allows a gap only where there is no code, or a single one of one bit.
    __device__ bool is_valid() const { return taken == FULL || codes == 0 || (codes == 1 && taken == FULL / 2); }
};

// Reads from just after the block's first three bits. `store(first, count, literals, length)` gets
// each run of symbols, of which those from number `literals` on are distances. All lanes call it
// together, each perhaps at its own position, and stay in step.
template <class Store>
__device__ inline bool read_code_lengths(const Bits& input, u64& position, bool is_valid, Store store) {
    const u32 counts = input.at(position);
    const u32 literals = 257 + (counts & 31), distances = 1 + (counts >> 5 & 31), precodes = 4 + (counts >> 10 & 15);
    const u64 stored = input.at(position + 14) | u64(input.at(position + 46)) << 32;
    position += 14 + 3 * precodes;
    Precode precode;
    u8 sorted[19];
    is_valid &= precode.build(stored & ~(~0ull << 3 * precodes), sorted) && literals <= 286 && distances <= 30;

    CodeSpace literal_space, distance_space;
    Cursor cursor(input, position);
    u32 length = 0;
    for (u32 next = 0; __any_sync(ALL_LANES, is_valid && next < literals + distances);) {
        if (!is_valid || next >= literals + distances) continue;
        u32 bits = cursor.peek(), used;
        const u32 symbol = sorted[precode.read(bits, used)];
        const u32 extra = symbol < 16 ? 0 : symbol == 18 ? 7 : symbol - 14;
        const u32 run = (symbol < 16 ? 1 : symbol == 18 ? 11 : 3) + low_bits(bits >> used, extra);
        length = symbol < 16 ? symbol : symbol == 16 ? length : 0;
        cursor.skip(used + extra);

        const u32 in_literals = min(next + run, literals) - min(next, literals);
        literal_space.add(length, in_literals);
        distance_space.add(length, run - in_literals);
        const bool lacks_end = length == 0 && END_OF_BLOCK - next < run;
        is_valid = (symbol != 16 || next > 0) && next + run <= literals + distances && !lacks_end &&
                   max(literal_space.taken, distance_space.taken) <= CodeSpace::FULL;
        if (is_valid) store(next, run, literals, length);
        next += run;
    }
    position = cursor.position();
    return is_valid && literal_space.is_valid() && distance_space.is_valid();
}
