// Follows each byte's links to its value. One thread for four bytes.
//
// A link always points backwards, so every chase ends, and no thread waits for another. Threads
// write their progress back, which shortens the chains that others follow. Whichever version of a
// link a reader sees, it leads to the same value.
#pragma once
#include "inflate/records.cuh"

constexpr u32 RESOLVE_THREADS = 256;
constexpr u32 HOPS_BETWEEN_WRITES = 3;

extern "C" __global__ void __launch_bounds__(RESOLVE_THREADS) resolve_links(const Slice slice) {
    const int first = slice.begin / 4 * 4 + 4 * (blockIdx.x * RESOLVE_THREADS + threadIdx.x);
    if (first >= slice.end) return;
    uint4* own = (uint4*)(slice.links + first);
    const uint4 four = __ldcg(own);
    u32 links[] = {four.x, four.y, four.z, four.w};
    if (first < slice.begin || first + 4 > slice.end) {
        for (int k = 0; k < 4; k++) {
            if (first + k < slice.begin) links[k] = KNOWN | slice.output[first + k];
            if (first + k >= slice.end) links[k] = KNOWN;
        }
    }
    while (!(links[0] & links[1] & links[2] & links[3] & KNOWN)) {
        for (u32 hop = 0; hop < HOPS_BETWEEN_WRITES; hop++) {
            for (u32 k = 0; k < 4; k++) {
                if (!(links[k] & KNOWN)) links[k] = __ldcg(slice.links + links[k]);
            }
        }
        __stcg(own, uint4{links[0], links[1], links[2], links[3]});
    }
    *(uchar4*)(slice.output + first) = {u8(links[0]), u8(links[1]), u8(links[2]), u8(links[3])};
}
