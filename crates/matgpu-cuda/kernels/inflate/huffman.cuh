// A block's Huffman codes as look-up tables in shared memory, built by a whole warp.
#pragma once
#include "inflate/header.cuh"

// An entry has the code's length in its low four bits. A literal has its byte in the next eight.
// A length has MATCH, its base less 3 there and its number of extra bits in the three above.
// A distance has its number of extra bits in the next four, and the two bits that lead them above.
constexpr u32 MATCH = 1 << 15;
constexpr u32 END_ENTRY = MATCH | 7 << 12;
constexpr u32 INVALID_ENTRY = END_ENTRY | 1 << 4;

struct LiteralAlphabet {
    static constexpr u32 SYMBOLS = LITERAL_CODES, TABLE_BITS = 10;

    __device__ static u32 entry(u32 symbol) {
        if (symbol <= END_OF_BLOCK) return symbol < END_OF_BLOCK ? symbol << 4 : END_ENTRY;
        const u32 index = symbol - 257;
        if (index >= 28) return index == 28 ? MATCH | 255 << 4 : INVALID_ENTRY;
        const u32 extra = index < 8 ? 0 : index / 4 - 1;
        return MATCH | extra << 12 | (index < 8 ? index : (4 + index % 4) << extra) << 4;
    }
};

struct DistanceAlphabet {
    static constexpr u32 SYMBOLS = DISTANCE_CODES, TABLE_BITS = 8;

    __device__ static u32 entry(u32 symbol) {
        if (symbol >= 30) return INVALID_ENTRY;
        return symbol < 4 ? symbol << 8 : (2 + symbol % 2) << 8 | (symbol / 2 - 1) << 4;
    }
};

template <class Alphabet> struct Huffman {
    static constexpr u32 TABLE_BITS = Alphabet::TABLE_BITS;

    u16 table[1 << TABLE_BITS];  // 0 where the code is longer.
    u16 sorted[Alphabet::SYMBOLS];
    u16 limits[16];  // Left-aligned codes below limits[n] have at most n bits.
    u16 biases[16];  // From a code to its place in `sorted`.
    u16 places[16];

    // Says whether the lengths are a code by zlib's rules, which allow a gap only where there is no
    // symbol or a single one of one bit.
    __device__ bool build(const u8* lengths) {
        const u32 lane = lane_index();
        if (lane < 16) places[lane] = 0;
        __syncwarp();
        for (u32 first = 0; first < Alphabet::SYMBOLS; first += WARP) take_place(lengths[first + lane]);

        const u32 count = lane >= 1 && lane < 16 ? places[lane] : 0, shift = 15 - lane % 16;
        const u32 limit = running_sum(count << shift), place = running_sum(count) - count;
        const u32 taken = from_lane(limit, 15);
        if (taken != FULL_CODE_SPACE && (taken != from_lane(limit, 1) || taken > FULL_CODE_SPACE)) return false;
        if (lane < 16) {
            limits[lane] = limit;
            biases[lane] = place + count - (limit >> shift);
            places[lane] = place;
        }
        __syncwarp();
        for (u32 symbol = lane; symbol < Alphabet::SYMBOLS; symbol += WARP) {
            const u32 length = lengths[symbol], own_place = take_place(length);
            if (length) sorted[own_place] = Alphabet::entry(symbol) | length;
        }
        __syncwarp();
        for (u32 bits = lane; bits < 1 << TABLE_BITS; bits += WARP) table[bits] = search(bits, 1, TABLE_BITS);
        __syncwarp();
        return true;
    }

    __device__ u32 read(u32 bits) const {
        const u32 entry = table[low_bits(bits, TABLE_BITS)];
        if (entry) return entry;
        const u32 longer = search(bits, TABLE_BITS + 1, 15);
        return longer ? longer : INVALID_ENTRY;
    }

  private:
    // Gives each lane the next place for its length, in the order of the lanes.
    __device__ u32 take_place(u32 length) {
        const u32 peers = __match_any_sync(ALL_LANES, length), first = places[length];
        const u32 rank = __popc(low_bits(peers, lane_index()));
        __syncwarp();
        if (rank == 0) places[length] = first + __popc(peers);
        __syncwarp();
        return first + rank;
    }

    // The entry of the code at the front of `bits`, which is at least `shortest` long, or 0.
    __device__ u32 search(u32 bits, u32 shortest, u32 longest) const {
        const u32 code = __brev(bits) >> 17;
        u32 length = shortest;
#pragma unroll
        for (u32 n = shortest; n <= longest; n++) length += code >= limits[n];
        return length <= longest ? sorted[u16(biases[length] + (code >> (15 - length)))] : 0;
    }
};
