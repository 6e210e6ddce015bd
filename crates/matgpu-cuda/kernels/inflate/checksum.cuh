// Adds each tile's bytes to its stream's sums, from which the host finishes the Adler-32.
// One warp for each tile.
#pragma once
#include "inflate/expand.cuh"

constexpr u32 ADLER_MODULUS = 65521;

// `start` plus the products of the two words' bytes.
__device__ inline u32 dot_bytes(u32 one, u32 other, u32 start) {
    asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(start) : "r"(one), "r"(other));
    return start;
}

extern "C" __global__ void __launch_bounds__(TILE_WARPS * WARP) sum_bytes(const Slice slice) {
    TileInSlice part;
    if (!part.find(slice)) return;
    // A lane sees at most 65 words, at offsets below 8200, so these cannot overflow.
    const int origin = part.begin / 4 * 4;
    u32 plain = 0, weighted = 0;
#pragma unroll 4
    for (int at = origin + 4 * lane_index(); at < part.end; at += 4 * WARP) {
        u32 word = *(const u32*)(slice.output + at);
        if (at < part.begin) word &= ~0u << 8 * (part.begin - at);
        if (at + 4 > part.end) word &= ~0u >> 8 * (at + 4 - part.end);
        const u32 sum = dot_bytes(word, 0x01010101u, 0u);
        plain += sum;
        weighted += dot_bytes(word, 0x03020100u, sum * (at - origin));
    }
    const u64 all_plain = warp_sum(plain), all_weighted = warp_sum(weighted % ADLER_MODULUS);
    if (lane_index() != 0) return;
    // `origin` may be up to three bytes before the stream's start.
    const u64 position = (slice.base + origin + ADLER_MODULUS - part.placement.stream_position) % ADLER_MODULUS;
    Sums& sums = slice.sums[part.placement.stream];
    atomicAdd(&sums.plain, all_plain);
    atomicAdd(&sums.weighted, (all_weighted + position * all_plain) % ADLER_MODULUS);
}
