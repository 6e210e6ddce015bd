// Finds, in each segment, a bit at which a dynamic block seems to start. One warp for each segment.
//
// A false start or a missed one costs only time: the warp before decodes on until it meets a true one.
#pragma once
#include "inflate/header.cuh"

constexpr u32 FIND_WARPS = 4;
// A whole header is slow to check, so suspects wait until there are enough to keep most lanes busy.
constexpr u32 SUSPECTS_TO_CHECK = 18;

// A bit for each of the 32 positions at which `bits` has the 13 fixed bits of a dynamic block: whether
// it is the last, 0, 1, then two counts that are each below 30.
__device__ inline u32 plausible_counts(u64 bits, bool may_be_last) {
    const u64 four_ones = bits & bits >> 1 & bits >> 2 & bits >> 3;
    return (may_be_last ? ~0u : ~bits) & ~bits >> 1 & bits >> 2 & ~four_ones >> 4 & ~four_ones >> 9;
}

// Whether there are two valid codes at `position`. Random bits soon overfill one, which ends the reading.
__device__ inline bool has_valid_codes(const Bits& input, u32 position, bool is_suspect) {
    u32 literal_space = 0, distance_space = 0, last_length = 0;
    const bool is_read = read_code_lengths(input, position, is_suspect, [&](u32 first, u32 count, u32 literals, u32 length) {
        const u32 share = FULL_CODE_SPACE >> length & (FULL_CODE_SPACE - 1), in_literals = min(first + count, literals) - min(first, literals);
        literal_space += share * in_literals;
        distance_space += share * (count - in_literals);
        last_length = length ? length : last_length;
        return max(literal_space, distance_space) <= FULL_CODE_SPACE && (length || END_OF_BLOCK - first >= count);
    });
    const bool has_lone_distance = distance_space == FULL_CODE_SPACE / 2 && last_length == 1;
    return is_read && literal_space == FULL_CODE_SPACE && (distance_space % FULL_CODE_SPACE == 0 || has_lone_distance);
}

extern "C" __global__ void __launch_bounds__(FIND_WARPS * WARP) find_starts(const Round round) {
    __shared__ u8 space_of_three[512];  // The code space, out of 128, that three precode lengths take.
    __shared__ u32 all_suspects[FIND_WARPS][WARP], all_suspect_counts[FIND_WARPS];
    for (u32 lengths = threadIdx.x; lengths < 512; lengths += blockDim.x) {
        u32 space = 0;
        for (u32 i = 0; i < 3; i++) space += 128 >> (lengths >> 3 * i & 7) & 127;
        space_of_three[lengths] = space;
    }
    u32(&suspects)[WARP] = all_suspects[warp_in_block()];
    u32& suspect_count = all_suspect_counts[warp_in_block()];
    if (lane_index() == 0) suspect_count = 0;
    __syncthreads();

    if (warp_in_grid() >= round.segment_count) return;
    const Segment segment = round.segments[warp_in_grid()];
    if (segment.start != NO_START) return;
    const Bits input = {round.ring, segment.limit};
    const u32 span = min(SEGMENT_BITS, segment.limit - segment.base);
    const bool may_be_last = segment.limit_ends_stream && segment.limit - segment.base < 4 * SEGMENT_BITS;

    // Each row of words is loaded while the one before is tested.
    u32 words[4], next_words[4];
    for (u32 i = 0; i < 4; i++) next_words[i] = input.word(segment.base / 32 + lane_index() + i);
    for (u32 front = 0; front < span; front += 32 * WARP) {
        const u32 offset = front + 32 * lane_index();
        for (u32 i = 0; i < 4; i++) words[i] = next_words[i], next_words[i] = input.word((segment.base + offset) / 32 + WARP + i);
        // From the count of precode lengths on.
        u32 rest[3];
        for (u32 i = 0; i < 3; i++) rest[i] = __funnelshift_r(words[i], words[i + 1], 13);
        u32 complete = 0;
        for (u32 candidates = plausible_counts(words[0] | u64(words[1]) << 32, may_be_last); candidates; candidates &= candidates - 1) {
            const u32 bit = __ffs(candidates) - 1;
            const u64 bits = __funnelshift_r(rest[0], rest[1], bit) | u64(__funnelshift_r(rest[1], rest[2], bit)) << 32;
            // Shifting the unused lengths out at the top moves the others by a multiple of three bits.
            const u64 lengths = bits >> 4 << 3 * (17 - (bits & 15));
            u32 space = 0;
            for (u32 i = 0; i < 7; i++) space += space_of_three[lengths >> 9 * i & 511];
            complete |= u32(space == 128) << bit;
        }
        for (; complete; complete &= complete - 1) {
            if (const u32 slot = atomicAdd(&suspect_count, 1); slot < WARP) suspects[slot] = offset + __ffs(complete) - 1;
        }
        __syncwarp();
        const u32 waiting = suspect_count;
        const u32 suspect = lane_index() < waiting ? suspects[lane_index()] : span;
        __syncwarp();
        if (waiting < SUSPECTS_TO_CHECK && front + 32 * WARP < span) continue;

        u32 found = has_valid_codes(input, segment.base + suspect + 3, suspect < span) ? suspect : span;
        for (u32 distance = 1; distance < WARP; distance *= 2) found = min(found, __shfl_xor_sync(ALL_LANES, found, distance));
        if (lane_index() == 0) {
            suspect_count = 0;
            if (found < span) round.segments[warp_in_grid()].start = segment.base + found;
        }
        if (found < span) return;
        __syncwarp();
    }
}
