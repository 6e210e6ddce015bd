// Reads the ring at any bit. Every position is safe: the index wraps, and words past the limit are zero.
#pragma once
#include "inflate/records.cuh"

__device__ inline u32 low_bits(u32 value, u32 count) { return value & ~(~0u << count); }

struct Bits {
    Ring ring;
    u64 limit;

    __device__ u32 word(u64 index) const { return index * 32 < limit ? ring.words[index & ring.word_mask] : 0; }

    __device__ u32 at(u64 position) const {
        return __funnelshift_r(word(position / 32), word(position / 32 + 1), u32(position));
    }
};

// Reads a short way forwards, with the next bits in registers. Past the limit it repeats the last word.
struct Cursor {
    const Ring ring;
    const u32 first_word, last_word, start;  // `last_word` counts from the first.
    u32 bit, low, high;

    __device__ Cursor(const Bits& input, u64 position)
        : ring(input.ring), first_word(min(position, input.limit) / 32), last_word(u32(input.limit / 32) - first_word),
          start(position % 32), bit(start), low(word(0)), high(word(1)) {}

    __device__ u32 word(u32 index) const { return __ldg(ring.words + (first_word + min(index, last_word) & u32(ring.word_mask))); }

    __device__ u32 peek() const { return __funnelshift_r(low, high, bit); }

    // Fewer than 32 bits.
    __device__ void skip(u32 count) {
        if ((bit ^ (bit + count)) & 32) low = high, high = word(bit / 32 + 2);
        bit += count;
    }

    __device__ u32 distance() const { return bit - start; }
};
