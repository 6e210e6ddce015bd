// Reads the ring at any bit. Every position is safe, as the index wraps.
#pragma once
#include "inflate/records.cuh"

__device__ inline u32 low_bits(u32 value, u32 count) { return value & ~(~0u << count); }

struct Bits {
    Ring ring;
    u32 limit;

    // What lies past the limit may be arriving just now, so the last word stands for it.
    __device__ u32 word(u32 index) const { return __ldg(ring.words + (ring.first_word + min(index, (limit - 1) / 32) & ring.word_mask)); }

    __device__ u32 at(u32 position) const { return __funnelshift_r(word(position / 32), word(position / 32 + 1), position); }
};

// Reads forwards, with the next bits in registers.
struct Cursor {
    const Bits& input;
    u32& position;
    u32 low = input.word(position / 32), high = input.word(position / 32 + 1);

    __device__ u32 peek() const { return __funnelshift_r(low, high, position); }

    // Fewer than 32 bits.
    __device__ void skip(u32 count) {
        if ((position ^ (position + count)) & 32) low = high, high = input.word(position / 32 + 2);
        position += count;
    }
};
