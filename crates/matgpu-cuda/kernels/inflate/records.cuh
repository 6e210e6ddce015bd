// What the kernels and the host tell each other. src/inflate/records.rs has the same structs.
#pragma once
#include "common.cuh"

constexpr u32 SEGMENT_BITS = 8 * 12288;
constexpr u32 TILE_BYTES = 8192;
constexpr u32 LITERAL_CODES = 288, DISTANCE_CODES = 32;
constexpr u32 NO_START = ~0u;
constexpr u64 NOWHERE = ~0ull;

// The compressed bytes of all streams, end to end. A round's bit positions count from `first_word`.
struct Ring {
    const u32* words;
    u32 word_mask, first_word;
};

// What comes next in a stream.
enum Phase : u32 { ZLIB_HEADER, BLOCK_HEADER, SYMBOLS, TRAILER };

// One warp's stretch of a stream. A stream's segments are consecutive and SEGMENT_BITS apart.
struct Segment {
    u32 base;   // Modulo 2^32, as the first may be before the round's first word.
    u32 start;  // Where to decode from. The host knows it for a stream's first segment only.
    u32 limit;  // The end of the stream, or of what has arrived of it.
    Phase phase;
    u32 limit_ends_stream;
};

enum Stop : u32 {
    RUNNING,
    JOINED,    // It reached the start of segment `next`.
    FINISHED,  // It read the trailer.
    STARVED,   // It reached the limit.
    CROWDED,   // There was no room for more tokens or tiles.
    SERIAL,    // There is no other warp's start within reach.
    INVALID,
};

struct Outcome {
    u32 end, bytes;
    Stop stop;
    Phase phase;
    u32 next, trailer;
};

// All that is needed to carry on in the middle of a block.
struct BlockCode {
    u8 lengths[LITERAL_CODES + DISTANCE_CODES];
    u32 is_final, unused;
};

// A token is its length above its value: a literal has length 1, and a match has a distance.
// Length 0 is padding.
__device__ inline u32 make_token(u32 length, u32 value) { return length << 16 | value; }

constexpr u32 STORED = 1u << 31;

// Up to TILE_BYTES of a segment's output.
struct Tile {
    u32 segment, begin, end;
    u32 token_begin;  // Where the token that covers `begin` starts.
    u32 source;       // That token's index, or STORED and a byte position in the ring.
};

struct Counters {
    u32 tokens, tiles;
};

// The arguments of `find_starts` and `decode_segments`.
struct Round {
    Ring ring;
    Segment* segments;
    Outcome* outcomes;
    BlockCode* paused_codes;
    const BlockCode* resumed_code;
    Counters* used;
    u32* tokens;
    Tile* tiles;
    Counters capacity;
    u32 segment_count;
    u32 patience_bits, reach;  // How often to look how many segments ahead; never if `reach` is 0.
    u32 unused;
};

// Where a segment's bytes go in the output, which is that of all streams end to end.
struct Placement {
    u64 position;  // NOWHERE if the segment began at a false start.
    u64 stream_position;
    u64 stream;
};

// The parts of a stream's Adler-32, and whether a match reached before its start.
struct Sums {
    u64 plain, weighted, fault;
};

// A link is a byte, with this bit set, or the index of an earlier byte that has the same value.
constexpr u32 KNOWN = 1u << 31;

// The arguments of the kernels that make output bytes `begin..end`, which count from `base`.
struct Slice {
    Ring ring;
    const u32* tokens;
    const Tile* tiles;
    const Placement* placements;
    u32* links;
    u8* output;
    Sums* sums;
    u64 base;
    int begin, end;
    u32 tile_count, unused;
};

// src/inflate/records.rs has the same sizes.
static_assert(sizeof(Ring) == 16);
static_assert(sizeof(Segment) == 20);
static_assert(sizeof(Outcome) == 24);
static_assert(sizeof(Counters) == 8);
static_assert(sizeof(Round) == 96);
static_assert(sizeof(Placement) == 24);
static_assert(sizeof(Sums) == 24);
static_assert(sizeof(Slice) == 88);
static_assert(sizeof(BlockCode) == 328);
static_assert(sizeof(Tile) == 20);

// This warp's tile, and its part within the slice.
struct TileInSlice {
    Tile tile;
    Placement placement;
    int begin, end;
    int segment_offset;  // What to add to the tile's own offsets, modulo 2^32.

    __device__ bool find(const Slice& slice) {
        if (warp_in_grid() >= slice.tile_count) return false;
        tile = slice.tiles[warp_in_grid()];
        placement = slice.placements[tile.segment];
        if (placement.position == NOWHERE) return false;
        const i64 offset = placement.position - slice.base;
        const i64 first = max(offset + tile.begin, i64(slice.begin)), last = min(offset + tile.end, i64(slice.end));
        begin = first, end = last, segment_offset = offset;
        return first < last;
    }
};
