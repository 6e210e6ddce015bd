// Turns tokens into a link for each output byte. One warp for each tile, one lane for each byte.
#pragma once
#include "inflate/records.cuh"

constexpr u32 TILE_WARPS = 4;

// The first lane whose `end` is past `offset`. The ends rise from lane to lane.
__device__ inline u32 lane_covering(u32 offset, u32 end) {
    u32 lane = 0;
    for (u32 step = WARP / 2; step; step /= 2) lane += from_lane(end, lane + step - 1) <= offset ? step : 0;
    return lane;
}

extern "C" __global__ void __launch_bounds__(TILE_WARPS * WARP) expand_tokens(const Slice slice) {
    TileInSlice part;
    if (!part.find(slice)) return;
    const int lane = lane_index();
    int front = part.segment_offset + part.tile.token_begin;

    if (part.tile.source & STORED) {
        const u32 source = part.tile.source - front, byte_mask = slice.ring.word_mask * 4 + 3;
        for (int at = part.begin + lane; at < part.end; at += WARP) {
            slice.links[at] = KNOWN | ((const u8*)slice.ring.words)[(source + at) & byte_mask];
        }
        return;
    }

    const int stream_begin = max(i64(part.placement.stream_position - slice.base), 0ll);
    const u32* tokens = slice.tokens + part.tile.source + lane;
    // What is read past the tile's last token covers no byte of the tile, so it is never used.
    for (u32 next = *tokens; front < part.end;) {
        const u32 token = next;
        next = *(tokens += WARP);
        if (__all_sync(ALL_LANES, token >> 16 == 1)) {
            if (const int at = front + lane; at >= part.begin && at < part.end) slice.links[at] = KNOWN | (token & 255);
            front += WARP;
            continue;
        }
        const u32 end = running_sum(token >> 16);
        const int bytes = min(int(from_lane(end, WARP - 1)), part.end - front);
        for (int done = 0; done < bytes; done += WARP) {
            const int offset = done + lane, at = front + offset;
            const u32 owner = lane_covering(offset, end), own_token = from_lane(token, owner);
            const int length = own_token >> 16, value = own_token & 0xffff, start = from_lane(end, owner) - length;
            __syncwarp();
            if (offset >= bytes || at < part.begin) continue;
            u32 link = KNOWN | value;
            if (length > 1) {
                // A match that overlaps itself repeats what came before it.
                const int source = front + start - value + (offset - start < value ? offset - start : (offset - start) % value);
                if (source < stream_begin) slice.sums[part.placement.stream].fault = 1, link = KNOWN;
                else if (source < slice.begin) link = KNOWN | slice.output[source];
                else if (source >= part.begin && source < front + done) link = slice.links[source];
                else link = source;
            }
            slice.links[at] = link;
        }
        front += bytes;
    }
}
