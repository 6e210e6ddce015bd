// Reads the code lengths in the header of a dynamic block.
#pragma once
#include "inflate/bits.cuh"

constexpr u32 END_OF_BLOCK = 256;

// A code of `length` bits takes FULL_CODE_SPACE >> length.
constexpr u32 FULL_CODE_SPACE = 1 << 15;

// The code in which the other code lengths are written: 19 symbols of up to 7 bits.
// Both tables have a byte for each length from 0 to 7.
struct Precode {
    u64 limits;  // Left-aligned codes below a length's limit have at most that many bits.
    u64 biases;  // From a code to its place in `sorted`.

    // `stored` holds three bits for each length. Only a complete code is valid.
    __device__ bool build(u64 stored, u8 (&sorted)[19]) {
        constexpr u32 POSITION_OF[19] = {3, 17, 15, 13, 11, 9, 7, 5, 4, 6, 8, 10, 12, 14, 16, 18, 0, 1, 2};
        u64 counts = 0, places = 0;
        for (u32 i = 0; i < 19; i++) counts += 1ull << 8 * (stored >> 3 * i & 7);
        u32 code = 0, place = 0;
        limits = biases = 0;
#pragma unroll
        for (u32 length = 1; length <= 7; length++) {
            const u32 count = counts >> 8 * length & 255;
            places |= u64(place) << 8 * length;
            biases |= u64((place - code) & 255) << 8 * length;
            limits |= u64(code + count) << (7 - length) << 8 * length;
            place += count;
            code = (code + count) * 2;
        }
#pragma unroll
        for (u32 symbol = 0; symbol < 19; symbol++) {
            const u32 length = stored >> 3 * POSITION_OF[symbol] & 7;
            if (length) sorted[places >> 8 * length & 255] = symbol;
            places += u64(length != 0) << 8 * length;
        }
        return code == 256;
    }

    // The place in `sorted` of the code at the front of `bits`.
    __device__ u32 read(u32 bits, u32& length) const {
        constexpr u32 TOPS = 0x80808080;
        const u32 code = __brev(bits) >> 25, four_times = code * 0x01010101 + TOPS;
        // A byte keeps its top bit if the code is not below that limit.
        length = __popc((four_times - u32(limits) & TOPS) >> 1 | (four_times - u32(limits >> 32) & TOPS));
        return (__byte_perm(u32(biases), u32(biases >> 32), length) + (code >> (7 - length))) & 255;
    }
};

// Reads from just after the block's first three bits. `take(first, count, literals, length)` gets each
// run of symbols, of which those from number `literals` on are distances, and says whether to go on.
// All lanes call it together, each perhaps at its own position, and stay in step.
template <class Take> __device__ inline bool read_code_lengths(const Bits& input, u32& position, bool is_valid, Take take) {
    const u32 counts = input.at(position);
    const u32 literals = 257 + (counts & 31), distances = 1 + (counts >> 5 & 31), precodes = 4 + (counts >> 10 & 15);
    const u64 stored = input.at(position + 14) | u64(input.at(position + 46)) << 32;
    position += 14 + 3 * precodes;
    Precode precode;
    u8 sorted[19];
    is_valid &= precode.build(stored & ~(~0ull << 3 * precodes), sorted) && literals <= 286 && distances <= 30;

    Cursor cursor = {input, position};
    const u32 symbols = literals + distances;
    // Going past the last symbol marks a failure. So does repeating a length before there is one.
    constexpr u32 FAILED = ~0u, NO_LENGTH = 16;
    u32 next = is_valid ? 0 : FAILED, length = NO_LENGTH;
    while (__any_sync(ALL_LANES, next < symbols)) {
        if (next >= symbols) continue;
        u32 bits = cursor.peek(), used, run = 1;
        const u32 symbol = sorted[precode.read(bits, used)];
        if (symbol < 16) {
            length = symbol;
        } else {
            const u32 extra = symbol == 18 ? 7 : symbol - 14;
            run = (symbol == 18 ? 11 : 3) + low_bits(bits >> used, extra);
            used += extra;
            length = symbol == 16 ? length : 0;
        }
        cursor.skip(used);
        next = length != NO_LENGTH && next + run <= symbols && take(next, run, literals, length) ? next + run : FAILED;
    }
    return next == symbols;
}
