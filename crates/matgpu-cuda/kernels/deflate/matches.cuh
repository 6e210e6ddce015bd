// Turns a unit into tokens, 32 positions at a step.
//
// Each lane tries the element before its position, and the last place at which the same 4, 8, 16 or 24 bytes were seen;
// for narrow elements, 3, 4, 8 or 24. The long keys stand in for zlib's chains: wide numbers with few distinct values
// share short keys everywhere.
#pragma once
#include "deflate/records.cuh"

constexpr u32 TABLES = 4, TABLE_BITS = 12;
// A lane measures a match this far. The whole warp extends one that is chosen.
constexpr u32 MEASURED = 32;

// The low 16 bits of the last position that had each hash. Every candidate is checked against the input.
struct Tables {
    u16 last[TABLES][1 << TABLE_BITS];
};

// The 8 bytes at any position.
__device__ inline u64 word_at(const u8* input, u32 position) {
    const u64* words = reinterpret_cast<const u64*>(input) + position / 8;
    const u32 shift = position % 8 * 8;
    return words[0] >> shift | words[1] << 1 << (63 - shift);
}

__device__ inline u32 equal_bytes(u64 difference) { return difference ? (__ffsll(difference) - 1) / 8 : 8; }

__device__ inline u32 lanes_below(u32 lane) { return lane < WARP ? (1u << lane) - 1 : ALL_LANES; }

// Enters this lane's position in each table, and gives the distances to the entries before it.
__device__ inline void look_up(const Batch& batch, Tables& tables, const u64 (&words)[MEASURED / 8], u32 position, u32 end, u32* distances) {
    constexpr u64 ODD = 0x9e3779b97f4a7c15;
    const bool is_narrow = batch.element_size < 4;
    const u64 two_words = (words[0] * ODD >> 7) + words[1];
    const u64 keys[TABLES] = {words[0] << (is_narrow ? 40 : 32), words[0], is_narrow ? words[0] << 32 : two_words,
                              two_words * ODD + (words[2] >> 17 | words[2] << 47)};
    const u32 key_lens[TABLES] = {4, 8, 16, 24};
    u32 hashes[TABLES], peers[TABLES];
#pragma unroll
    for (u32 table = 0; table < TABLES; table++) {
        // Wide numbers repeat whole, so their other positions would only crowd those out of the tables.
        // The longest key is spared, as a match that ends inside a number is followed from there. So is the
        // shortest for doubles, as rounded ones share parts of their fractions.
        const bool is_spared = is_narrow || table == TABLES - 1 || (table == 0 && batch.element_size >= 8);
        const bool is_aligned = is_spared || position % (batch.element_size < 8 ? 4 : 8) == 0;
        const bool has_key = is_aligned && position + key_lens[table] <= end;
        hashes[table] = (keys[table] ^ keys[table] >> 29) * ODD >> (64 - TABLE_BITS);
        peers[table] = __match_any_sync(ALL_LANES, has_key ? hashes[table] : ~0u);
        if (!has_key) peers[table] = 0;
        const u32 earlier = peers[table] & lanes_below(lane_index());
        const u32 in_table = u16(position - tables.last[table][hashes[table]]);
        distances[table] = !has_key ? 0 : earlier ? lane_index() - (31 - __clz(earlier)) : in_table;
    }
    __syncwarp();
#pragma unroll
    for (u32 table = 0; table < TABLES; table++) {
        if (peers[table] >> lane_index() == 1) tables.last[table][hashes[table]] = position;
    }
    __syncwarp();
}

struct Match {
    u32 len, distance;
    // About the bits that it saves.
    int gain;
};

// The best match at this lane's position that lies between `first` and `end`.
__device__ inline Match best_match(const Batch& batch, Tables& tables, u32 position, u32 first, u32 end) {
    u64 words[MEASURED / 8], differences[TABLES + 1];
#pragma unroll
    for (u32 i = 0; i < MEASURED / 8; i++) words[i] = word_at(batch.input, position + 8 * i);
    u32 distances[TABLES + 1];
    look_up(batch, tables, words, position, end, distances);
    distances[TABLES] = batch.element_size;
    // The first loads of all candidates are in flight together.
#pragma unroll
    for (u32 i = 0; i <= TABLES; i++) {
        const bool is_near = distances[i] - 1 < min(WINDOW, position - first);
        differences[i] = is_near ? words[0] ^ word_at(batch.input, position - distances[i]) : 1;
    }
    Match best = {0, 0, 0};
#pragma unroll
    for (u32 i = 0; i <= TABLES; i++) {
        u32 len = equal_bytes(differences[i]);
#pragma unroll
        for (u32 word = 1; word < MEASURED / 8; word++) {
            if (len == 8 * word) len += equal_bytes(words[word] ^ word_at(batch.input, position - distances[i] + len));
        }
        len = min(len, end - min(position, end));
        const int gain = (batch.element_size == 1 ? 6 : 5) * int(len) - (32 - __clz(distances[i])) - 4;
        if (len >= SHORTEST_MATCH && gain > best.gain) best = {len, distances[i], gain};
    }
    return best;
}

// The full length of a match of which `MEASURED` bytes are known.
__device__ inline u32 extended(const u8* input, u32 position, u32 distance, u32 end) {
    const u32 own = position + MEASURED + 8 * lane_index();
    const u32 equal = equal_bytes(word_at(input, own) ^ word_at(input, own - distance));
    const u32 last = __ffs(__ballot_sync(ALL_LANES, equal < 8) | 1u << (WARP - 1)) - 1;
    return min(MEASURED + 8 * last + from_lane(equal, last), min(LONGEST_MATCH, end - position));
}

// Writes the tokens of the bytes from `start` to `end`, counts their symbols, and gives their number.
// It adds this lane's share of their extra bits to `extra_bits`.
__device__ inline u32 find_tokens(const Batch& batch, Tables& tables, u32 start, u32 end, u32* counts, u32& extra_bits) {
    const u32 lane = lane_index(), first = batch.is_one_stream ? start - min(start, WINDOW) : start;
    for (u32 i = lane; i < TABLES << TABLE_BITS; i += WARP) tables.last[i >> TABLE_BITS][i % (1 << TABLE_BITS)] = first;
    __syncwarp();
    for (u32 front = first; front < start; front += WARP) {
        u64 words[MEASURED / 8];
        u32 unused[TABLES];
#pragma unroll
        for (u32 i = 0; i < MEASURED / 8; i++) words[i] = word_at(batch.input, front + lane + 8 * i);
        look_up(batch, tables, words, front + lane, end, unused);
    }

    u32 token_count = 0;
    for (u32 front = start, covered; front < end; front += covered) {
        Match match = best_match(batch, tables, front + lane, first, end);
        // A literal is worth its bits if a better match follows it.
        const bool gives_way = __shfl_down_sync(ALL_LANES, match.gain, 1) > match.gain + 2;
        const u32 offered = __ballot_sync(ALL_LANES, match.len && !gives_way);
        u32 literals = 0, matches = 0;
        for (covered = 0; covered < WARP;) {
            const u32 ahead = offered & ~lanes_below(covered), next = ahead ? __ffs(ahead) - 1 : WARP;
            literals |= lanes_below(next) & ~lanes_below(covered);
            covered = next;
            if (!ahead) break;
            u32 len = from_lane(match.len, next);
            if (len == MEASURED) len = extended(batch.input, front + next, from_lane(match.distance, next), end);
            if (lane == next) match.len = len;
            matches |= 1u << next;
            covered += len;
        }
        literals &= lanes_below(end - front);

        u16* slot = batch.tokens + start + token_count + __popc(literals & lanes_below(lane)) + 2 * __popc(matches & lanes_below(lane));
        const auto add = [&](u32 token) {
            const Symbol symbol = symbol_of(token);
            *slot++ = token;
            atomicAdd(&counts[symbol.index], 1);
            extra_bits += symbol.extra_count;
        };
        if (literals >> lane & 1) add(batch.input[front + lane]);
        if (matches >> lane & 1) add(LENGTH_TOKEN + match.len - SHORTEST_MATCH), add(DISTANCE_TOKEN + match.distance - 1);
        token_count += __popc(literals) + 2 * __popc(matches);
    }
    __syncwarp();
    return token_count;
}
