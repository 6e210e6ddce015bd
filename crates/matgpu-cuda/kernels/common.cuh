// NVRTC has no standard headers, so the few names that every kernel needs are here.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;

__device__ inline u32 lane_index() { return threadIdx.x % WARP; }

__device__ inline u32 warp_in_block() { return threadIdx.x / WARP; }

__device__ inline u32 warp_in_grid() { return blockIdx.x * (blockDim.x / WARP) + warp_in_block(); }

// The sum of `value` over this lane and those before it.
template <class T> __device__ inline T running_sum(T value) {
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        T before = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane_index() >= distance) value += before;
    }
    return value;
}

template <class T> __device__ inline T from_lane(T value, u32 lane) { return __shfl_sync(ALL_LANES, value, lane); }

template <class T> __device__ inline T warp_sum(T value) { return from_lane(running_sum(value), WARP - 1); }
