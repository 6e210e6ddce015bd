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

// Reads forwards, with the next bits in registers.
struct Cursor {
    const Bits& input;
    u64 index;
    u32 offset, low, high;

    __device__ Cursor(const Bits& input, u64 position)
        : input(input), index(position / 32), offset(position % 32), low(input.word(index)), high(input.word(index + 1)) {}

    __device__ u32 peek() const { return __funnelshift_r(low, high, offset); }

    // At most 32 bits.
    __device__ void skip(u32 count) {
        offset += count;
        if (offset >= 32) offset -= 32, low = high, high = input.word(++index + 1);
    }

    __device__ u64 position() const { return index * 32 + offset; }
};
