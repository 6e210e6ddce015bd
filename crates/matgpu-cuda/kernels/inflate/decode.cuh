// Decodes from a segment's start to the next segment's, into tokens and tiles. One warp for each segment.
//
// Every step consumes input or stops, and every position is checked against the limit, so any bytes are safe.
#pragma once
#include "inflate/strips.cuh"

constexpr u32 DECODE_WARPS = 1;

// All lanes hold the same state and take the same branches.
struct Decoder {
    const Round& round;
    Workspace& shared;
    const u32 index;
    const Segment segment;
    const Bits input;
    Outcome state;
    u32 last_look;

    __device__ Stop step() {
        switch (state.phase) {
            case ZLIB_HEADER: return zlib_header();
            case BLOCK_HEADER: return meets_later_segment() ? JOINED : block_header();
            case SYMBOLS: return is_serial() ? SERIAL : symbols();
            default: return trailer();
        }
    }

    __device__ bool build_tables() {
        __syncwarp();
        const u8* lengths = shared.code.lengths;
        return lengths[END_OF_BLOCK] && shared.literals.build(lengths) && shared.distances.build(lengths + LITERAL_CODES);
    }

  private:
    __device__ Stop advance(u32 end, Phase phase) {
        state.end = end, state.phase = phase;
        return RUNNING;
    }

    __device__ Stop zlib_header() {
        if (state.end + 16 > input.limit) return STARVED;
        const u32 method = input.at(state.end) & 255, flags = input.at(state.end + 8) & 255;
        const bool is_valid = method % 16 == 8 && method / 16 <= 7 && !(flags & 32) && (method * 256 + flags) % 31 == 0;
        return is_valid ? advance(state.end + 16, BLOCK_HEADER) : INVALID;
    }

    __device__ Stop trailer() {
        const u32 position = (state.end + 7) / 8 * 8;
        if (position + 32 > input.limit) return STARVED;
        state.trailer = __byte_perm(input.at(position), 0, 0x0123);
        return FINISHED;
    }

    __device__ u32 segments_before(u32 position) const { return (position - segment.base) / SEGMENT_BITS; }

    __device__ bool meets_later_segment() {
        state.next = index + segments_before(state.end);
        return state.next > index && state.end < input.limit && round.segments[state.next].start == state.end;
    }

    // Whether this warp would have to decode much of the stream alone.
    __device__ bool is_serial() {
        if (round.reach == 0 || state.end - last_look < round.patience_bits) return false;
        last_look = state.end;
        const u32 here = segments_before(state.end);
        if (here + round.reach > segments_before(input.limit - 1)) return false;
        for (u32 ahead = 1; ahead <= round.reach; ahead += WARP) {
            const u32 start = round.segments[index + here + min(ahead + lane_index(), round.reach)].start;
            if (__any_sync(ALL_LANES, start != NO_START)) return false;
        }
        return true;
    }

    __device__ Stop block_header() {
        u32 position = state.end + 3;
        if (position > input.limit) return STARVED;
        const u32 bits = input.at(state.end), is_final = bits & 1, type = bits >> 1 & 3;
        if (type == 0) return stored_block((position + 7) / 8 * 8, is_final);
        if (type == 3) return INVALID;

        __syncwarp();
        u8* lengths = shared.code.lengths;
        for (u32 symbol = lane_index(); symbol < LITERAL_CODES + DISTANCE_CODES; symbol += WARP) {
            const u32 fixed = symbol < 144 ? 8 : symbol < 256 ? 9 : symbol < 280 ? 7 : symbol < LITERAL_CODES ? 8 : 5;
            lengths[symbol] = type == 1 ? fixed : 0;
        }
        if (lane_index() == 0) shared.code.is_final = is_final;
        __syncwarp();
        // A run of anything but zeros has at most six symbols.
        const bool is_valid = type == 1 || read_code_lengths(input, position, true, [&](u32 first, u32 count, u32 literals, u32 length) {
            const u32 symbol = first + lane_index();
            if (length && lane_index() < count) lengths[symbol < literals ? symbol : symbol - literals + LITERAL_CODES] = length;
            return true;
        });
        if (position > input.limit) return STARVED;
        return is_valid && build_tables() ? advance(position, SYMBOLS) : INVALID;
    }

    __device__ Stop stored_block(u32 position, bool is_final) {
        if (position + 32 > input.limit) return STARVED;
        const u32 lengths = input.at(position), bytes = lengths & 0xffff;
        if (bytes != (~lengths >> 16)) return INVALID;
        const u32 end = position + 32 + 8 * bytes;
        if (end > input.limit) return STARVED;
        u32 first_token, first_tile;
        if (!reserve(0, bytes, first_token, first_tile)) return CROWDED;
        const u32 first_byte = 4 * input.ring.first_word + position / 8 + 4;
        if (const u32 offset = lane_index() * TILE_BYTES; offset < bytes) {
            round.tiles[first_tile + lane_index()] = tile(offset, bytes, offset, STORED | first_byte + offset);
        }
        state.bytes += bytes;
        last_look += end - state.end;
        return advance(end, is_final ? TRAILER : BLOCK_HEADER);
    }

    __device__ Stop symbols() {
        // Until the stream's end has arrived, a symbol starts only where all of it must be present.
        const u32 margin = segment.limit_ends_stream ? 0 : LONGEST_SYMBOL_BITS;
        if (state.end + margin >= input.limit) return STARVED;
        const u32 origin = state.end / 32 * 32;
        __syncwarp();
#pragma unroll
        for (u32 row = 0; row <= STRIP_WORDS; row++) {
            const u32 i = row * WARP + lane_index();
            if (i < sizeof(shared.words) / 4) shared.words[i] = input.word(origin / 32 + i);
        }
        __syncwarp();

        Strip strip;
        const u32 last = strip.synchronize(shared, state.end - origin, input.limit - margin - origin);
        const u32 how = from_lane(u32(strip.end), last);
        const u32 end = origin + from_lane(strip.exit, last);
        if (how == MET_INVALID || end > input.limit) return INVALID;

        const u32 tokens_so_far = running_sum(strip.padded_tokens()), bytes_so_far = running_sum(strip.bytes);
        const u32 bytes = from_lane(bytes_so_far, WARP - 1);
        u32 first_token, first_tile;
        if (!reserve(from_lane(tokens_so_far, WARP - 1), bytes, first_token, first_tile)) return CROWDED;
        first_token += tokens_so_far - strip.padded_tokens();
        strip.write(shared, round.tokens, first_token, bytes_so_far - strip.bytes, [&](u32 n, u32 token, u32 token_offset) {
            round.tiles[first_tile + n] = tile(n * TILE_BYTES, bytes, token_offset, token);
        });
        state.bytes += bytes;
        return advance(end, how == LEFT_STRIP ? SYMBOLS : shared.code.is_final ? TRAILER : BLOCK_HEADER);
    }

    // The tile from `offset` within the next `bytes` of output.
    __device__ Tile tile(u32 offset, u32 bytes, u32 token_offset, u32 source) const {
        return {index, state.bytes + offset, state.bytes + min(offset + TILE_BYTES, bytes), state.bytes + token_offset, source};
    }

    __device__ bool reserve(u32 tokens, u32 bytes, u32& first_token, u32& first_tile) const {
        const u32 tiles = (bytes + TILE_BYTES - 1) / TILE_BYTES;
        u64 before = 0;
        // One atomic moves both counters.
        if (lane_index() == 0 && tiles) before = atomicAdd((u64*)round.used, u64(tiles) << 32 | tokens);
        before = from_lane(before, 0);
        first_token = before, first_tile = before >> 32;
        if (first_token + tokens <= round.capacity.tokens && first_tile + tiles <= round.capacity.tiles) return true;
        for (u32 n = first_tile + lane_index(); n < min(first_tile + tiles, round.capacity.tiles); n += WARP) round.tiles[n] = {};
        return false;
    }
};

__device__ inline void copy_code(BlockCode& to, const BlockCode& from) {
    for (u32 i = lane_index(); i < sizeof(BlockCode) / 4; i += WARP) ((u32*)&to)[i] = ((const u32*)&from)[i];
}

// The bounds hold it to 64 registers. Not every GPU would take 32 blocks of one warp as a bound.
extern "C" __global__ void __launch_bounds__(2 * DECODE_WARPS * WARP, 16) decode_segments(const __grid_constant__ Round round) {
    __shared__ Workspace workspaces[DECODE_WARPS];
    const u32 index = warp_in_grid();
    if (index >= round.segment_count) return;
    const Segment segment = round.segments[index];
    if (segment.start == NO_START) return;

    Workspace& shared = workspaces[warp_in_block()];
    const Outcome initial = {segment.start, 0, RUNNING, segment.phase};
    Decoder decoder = {round, shared, index, segment, {round.ring, segment.limit}, initial, segment.start};
    if (segment.phase == SYMBOLS) {
        copy_code(shared.code, *round.resumed_code);
        decoder.build_tables();
    }
    while (decoder.state.stop == RUNNING) decoder.state.stop = decoder.step();
    if (decoder.state.phase == SYMBOLS) copy_code(round.paused_codes[index], shared.code);
    if (lane_index() == 0) round.outcomes[index] = decoder.state;
}
