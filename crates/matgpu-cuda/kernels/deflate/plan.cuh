// The first kernel: a unit's tokens, codes, header, checksum and exact length.
#pragma once
#include "deflate/huffman.cuh"
#include "deflate/matches.cuh"

struct HeaderSpace {
    CodeSpace code;
    Field codes[SYMBOLS], precode[PRECODE_SYMBOLS];
    u32 precode_counts[PRECODE_SYMBOLS];
};

// Calls `take` with each precode symbol that spells the lengths of the first `literals` literal codes
// and the first `distances` distance codes, and with the field after it.
template <class Take> __device__ inline void for_each_run(const Field* codes, u32 literals, u32 distances, Take take) {
    const auto length_at = [&](u32 at) { return count_of(codes[at < literals ? at : at - literals + LITERAL_SYMBOLS]); };
    for (u32 at = 0, previous = 0, run; at < literals + distances; at += run) {
        const u32 length = length_at(at), most = length == 0 ? 138 : length == previous ? 6 : 1;
        for (run = 1; run < most && at + run < literals + distances && length_at(at + run) == length;) run++;
        if (run < 3) run = 1, take(length, field(0, 0));
        else if (length) take(16, field(run - 3, 2));
        else if (run < 11) take(17, field(run - 3, 3));
        else take(18, field(run - 11, 7));
        previous = length;
    }
}

// Writes the fields before the first token, and gives lane 0 the number of their bits.
__device__ inline u32 plan_header(Plan& plan, HeaderSpace& space, bool is_whole_stream) {
    const Field* distance_codes = space.codes + LITERAL_SYMBOLS;
    u32 literals = LITERAL_SYMBOLS, distances = DISTANCE_SYMBOLS;
    while (!space.codes[literals - 1]) literals--;
    while (!distance_codes[distances - 1]) distances--;
    if (lane_index() == 0) {
        for (u32& count : space.precode_counts) count = 0;
        for_each_run(space.codes, literals, distances, [&](u32 symbol, Field) { space.precode_counts[symbol]++; });
    }
    __syncwarp();
    build_code(space.precode_counts, PRECODE_SYMBOLS, 7, space.precode, space.code);
    if (lane_index() != 0) return 0;

    constexpr u32 ZLIB_HEADER = 0x5e78, DYNAMIC = 2;
    const u8 order[PRECODE_SYMBOLS] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    u32 count = 0, bits = 0, listed = PRECODE_SYMBOLS;
    const auto add = [&](Field next) { plan.header[count++] = next, bits += count_of(next); };
    while (listed > 4 && !space.precode[order[listed - 1]]) listed--;
    if (is_whole_stream) add(field(ZLIB_HEADER, 16));
    add(field(u32(is_whole_stream) | DYNAMIC << 1 | (literals - 257) << 3 | (distances - 1) << 8 | (listed - 4) << 13, 17));
    for (u32 i = 0; i < listed; i++) add(field(count_of(space.precode[order[i]]), 3));
    for_each_run(space.codes, literals, distances, [&](u32 symbol, Field extra) {
        const Field code = space.precode[symbol];
        add(field(bits_of(code) | bits_of(extra) << count_of(code), count_of(code) + count_of(extra)));
    });
    plan.header_count = count;
    return bits;
}

__device__ inline u32 adler32(const u8* input, u32 start, u32 end) {
    constexpr u32 MODULUS = 65521;
    u64 sum = 0, weighted = 0;
    for (u32 position = start + 8 * lane_index(); position < end; position += 8 * WARP) {
        const u64 word = word_at(input, position);
#pragma unroll
        for (u32 i = 0; i < 8; i++) {
            const u32 byte = position + i < end ? u8(word >> 8 * i) : 0;
            sum += byte, weighted += byte * (end - position - i);
        }
    }
    return (end - start + warp_sum(weighted)) % MODULUS << 16 | (1 + warp_sum(sum)) % MODULUS;
}

extern "C" __global__ void __launch_bounds__(WARP) plan_blocks(const Batch batch) {
    __shared__ union {
        Tables tables;
        HeaderSpace header;
    } space;
    __shared__ u32 counts[SYMBOLS];
    const u32 start = blockIdx.x * batch.unit_len, end = min(start + batch.unit_len, batch.len);
    Plan& plan = batch.plans[blockIdx.x];
    for (u32 symbol = lane_index(); symbol < SYMBOLS; symbol += WARP) counts[symbol] = symbol == END_OF_BLOCK;

    u32 bits = 0;
    const u32 token_count = find_tokens(batch, space.tables, start, end, counts, bits);
    Field* codes = space.header.codes;
    build_code(counts, LITERAL_SYMBOLS, LONGEST_CODE, codes, space.header.code);
    build_code(counts + LITERAL_SYMBOLS, DISTANCE_SYMBOLS, LONGEST_CODE, codes + LITERAL_SYMBOLS, space.header.code);
    for (u32 symbol = lane_index(); symbol < SYMBOLS; symbol += WARP) {
        plan.codes[symbol] = codes[symbol];
        bits += counts[symbol] * count_of(codes[symbol]);
    }
    bits = warp_sum(bits + plan_header(plan, space.header, !batch.is_one_stream));
    const u32 checksum = adler32(batch.input, start, end);
    if (lane_index() == 0) {
        plan.token_count = token_count;
        // Four bytes follow either way: the lengths of an empty stored block, or the checksum.
        batch.summaries[blockIdx.x] = {(bits + (batch.is_one_stream ? 3 : 0) + 7) / 8 + 4, checksum};
    }
}
