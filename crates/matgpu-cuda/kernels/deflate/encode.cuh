// The second kernel: writes each unit's bits straight after those of the unit before.
#pragma once
#include "deflate/records.cuh"

// Joins the bits of all lanes, in their order.
struct BitWriter {
    u32 (&words)[WARP];
    u8* output;
    // The bits that wait in the first byte of `words`.
    u32 waiting;

    // Each lane gives 28 bits at most, so all of them fit in `words`.
    __device__ void put(u32 bits, u32 count) {
        const u32 end = waiting + running_sum(count), start = end - count, total = from_lane(end, WARP - 1);
        const u64 shifted = u64(bits) << start % 32;
        if (u32(shifted)) atomicOr(&words[start / 32], u32(shifted));
        if (shifted >> 32) atomicOr(&words[start / 32 + 1], u32(shifted >> 32));
        __syncwarp();
        const u8* bytes = reinterpret_cast<const u8*>(words);
        for (u32 i = lane_index(); i < total / 8; i += WARP) output[i] = bytes[i];
        const u32 rest = bytes[total / 8];
        __syncwarp();
        words[lane_index()] = lane_index() == 0 ? rest : 0;
        __syncwarp();
        output += total / 8, waiting = total % 8;
    }

    // The same bits from every lane, written once.
    __device__ void put_one(u32 bits, u32 count) { put(lane_index() == 0 ? bits : 0, lane_index() == 0 ? count : 0); }
};

extern "C" __global__ void __launch_bounds__(WARP) encode_blocks(const Batch batch) {
    __shared__ u32 words[WARP];
    __shared__ Field codes[SYMBOLS];
    const Plan& plan = batch.plans[blockIdx.x];
    const u32 lane = lane_index(), header_count = plan.header_count, token_count = plan.token_count;
    u32 offset = 0;
    for (u32 unit = lane; unit < blockIdx.x; unit += WARP) offset += batch.summaries[unit].deflated_len;
    for (u32 symbol = lane; symbol < SYMBOLS; symbol += WARP) codes[symbol] = plan.codes[symbol];
    words[lane] = 0;
    __syncwarp();
    BitWriter writer = {words, batch.output + warp_sum(offset), 0};

    for (u32 front = 0; front < header_count; front += WARP) {
        const Field next = front + lane < header_count ? plan.header[front + lane] : 0;
        writer.put(bits_of(next), count_of(next));
    }
    const u16* tokens = batch.tokens + blockIdx.x * batch.unit_len;
    // Each token is loaded while the one before is written.
    for (u32 front = 0, token = lane < token_count ? tokens[lane] : 0; front < token_count; front += WARP) {
        const Symbol symbol = symbol_of(token);
        token = front + WARP + lane < token_count ? tokens[front + WARP + lane] : 0;
        const Field code = front + lane < token_count ? codes[symbol.index] : 0;
        writer.put(bits_of(code) | symbol.extra << count_of(code), count_of(code) + symbol.extra_count);
    }
    const Field last = codes[END_OF_BLOCK];
    // An empty stored block brings a stream that goes on to a whole byte.
    writer.put_one(bits_of(last), count_of(last) + (batch.is_one_stream ? 3 : 0));
    writer.put_one(0, -writer.waiting % 8);
    const u32 trailer = batch.is_one_stream ? 0x0000ffff : batch.summaries[blockIdx.x].adler32;
    writer.put(lane < 4 ? u8(trailer >> (24 - 8 * lane)) : 0, lane < 4 ? 8 : 0);
}
