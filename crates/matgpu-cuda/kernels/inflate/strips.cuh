// Decodes one block's symbols with all 32 lanes at once.
//
// The next few kilobytes are cut into a strip for each lane. Only the first lane knows where its
// first symbol starts; the others guess. A wrong guess soon falls into step with the true symbols,
// so it nearly always leaves its strip at the true bit, which is the next lane's start.
#pragma once
#include "inflate/huffman.cuh"

// Odd, so that lanes at the same depth in their strips read different banks.
constexpr u32 STRIP_WORDS = 25;
constexpr u32 STRIP_BITS = 32 * STRIP_WORDS;
constexpr u32 LONGEST_SYMBOL_BITS = 48;

struct Workspace {
    Huffman<LiteralAlphabet> literals;
    Huffman<DistanceAlphabet> distances;
    BlockCode code;
    u32 words[WARP * STRIP_WORDS + 4];

    __device__ u32 at(u32 position) const { return __funnelshift_r(words[position / 32], words[position / 32 + 1], position); }
};

enum StripEnd : u32 { LEFT_STRIP, ENDED_BLOCK, MET_INVALID };

// Calls `emit(length, value)` for each symbol that starts before `stop`. All lanes call it together:
// without the vote in each step, lanes that meet a match drift apart and the warp runs them one by one.
template <class Emit> __device__ inline StripEnd decode_strip(const Workspace& shared, u32& position, u32 stop, Emit emit) {
    u32 last_entry = 0;
    while (__any_sync(ALL_LANES, position < stop)) {
        if (position >= stop) continue;
        u32 bits = shared.at(position);
        const u32 entry = shared.literals.read(bits);
        u32 length = 1, value = entry >> 4 & 255;
        position += entry & 15;
        if (entry & MATCH) {
            u32 extra = entry >> 12 & 7;
            length = 3 + value + low_bits(bits >> (entry & 15), extra);
            bits = shared.at(position + extra);
            const u32 distance = shared.distances.read(bits);
            if (max(entry, distance) >= END_ENTRY) {
                last_entry = entry >= END_ENTRY ? entry : distance;
                stop = 0;
                continue;
            }
            position += extra;
            extra = distance >> 4 & 15;
            value = 1 + (distance >> 8 << extra) + low_bits(bits >> (distance & 15), extra);
            position += (distance & 15) + extra;
        }
        emit(length, value);
    }
    return last_entry == 0 ? LEFT_STRIP : last_entry < INVALID_ENTRY ? ENDED_BLOCK : MET_INVALID;
}

// One lane's strip. Positions count from the first of the workspace's words.
struct Strip {
    u32 entry, stop, exit;
    u32 tokens, bytes;
    StripEnd end;

    // Finds every strip's true symbols from bit `first` up to `limit`, and gives the last lane that has any.
    __device__ u32 synchronize(const Workspace& shared, u32 first, u32 limit) {
        const u32 lane = lane_index();
        entry = first + lane * STRIP_BITS;
        stop = min(entry + STRIP_BITS, limit);
        // Each pass puts at least one more lane right, so there are at most 32.
        for (bool is_wrong = true;;) {
            if (is_wrong) exit = entry, tokens = bytes = 0;
            const StripEnd how = decode_strip(shared, exit, is_wrong ? stop : 0, [&](u32 length, u32) { tokens++, bytes += length; });
            if (is_wrong) end = how;
            const u32 lasts = __ballot_sync(ALL_LANES, end != LEFT_STRIP || exit >= limit || lane == WARP - 1);
            const u32 last = __ffs(lasts) - 1, previous_exit = __shfl_up_sync(ALL_LANES, exit, 1);
            is_wrong = lane > 0 && !(lasts >> (lane - 1) & 1) && previous_exit != entry;
            if (is_wrong) entry = previous_exit;
            if (__any_sync(ALL_LANES, is_wrong && lane <= last)) continue;
            if (lane > last) stop = tokens = bytes = 0;
            return last;
        }
    }

    // Tokens are written four at a time, as a lane's stores do not coalesce with its neighbours'.
    __device__ u32 padded_tokens() const { return (tokens + 3) & ~3u; }

    // Writes the tokens from `first_token` on. `offset` is where its bytes start among those of all
    // strips, and `start_tile(n, token, token_offset)` hears of the token that covers tile n's first byte.
    template <class StartTile>
    __device__ void write(const Workspace& shared, u32* all_tokens, u32 first_token, u32 offset, StartTile start_tile) const {
        u32 position = entry, token = first_token, next_tile = (offset + TILE_BYTES - 1) / TILE_BYTES * TILE_BYTES;
        uint4 four = {};
        auto emit = [&](u32 length, u32 value) {
            if (offset + length > next_tile) start_tile(next_tile / TILE_BYTES, token, offset), next_tile += TILE_BYTES;
            offset += length;
            four = {four.y, four.z, four.w, make_token(length, value)};
            if (++token % 4 == 0) *(uint4*)(all_tokens + token - 4) = four;
        };
        decode_strip(shared, position, stop, emit);
        while (token % 4) emit(0, 0);
    }
};
