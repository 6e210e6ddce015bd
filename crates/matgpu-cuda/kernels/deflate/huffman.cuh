// Builds a canonical Huffman code of limited length.
#pragma once
#include "deflate/records.cuh"

constexpr u32 LONGEST_CODE = 15;

struct CodeSpace {
    u32 keys[LITERAL_SYMBOLS], depths[LITERAL_SYMBOLS];
    u16 by_weight[LITERAL_SYMBOLS];
    u32 of_length[LONGEST_CODE + 1];
};

// Replaces two or more rising weights by their depths in a Huffman tree, by Moffat and Katajainen's method.
__device__ inline void weights_to_depths(u32* a, int n) {
    int root = 0, leaf = 0;
    for (int next = 0; next < n - 1; next++) {
        u32 sum = 0;
        for (int child = 0; child < 2; child++) {
            if (leaf >= n || (root < next && a[root] < a[leaf])) {
                sum += a[root];
                a[root++] = next;
            } else {
                sum += a[leaf++];
            }
        }
        a[next] = sum;
    }
    a[n - 2] = 0;
    for (int next = n - 3; next >= 0; next--) a[next] = a[a[next]] + 1;
    root = n - 2;
    for (int next = n - 1, open = 1, depth = 0; open > 0; depth++) {
        int inner = 0;
        for (; root >= 0 && a[root] == depth; root--) inner++;
        for (; open > inner; open--) a[next--] = depth;
        open = 2 * inner;
    }
}

// The whole warp calls it. The code is always complete, which takes two symbols or more.
__device__ inline void build_code(const u32* counts, u32 symbols, u32 longest, Field* codes, CodeSpace& space) {
    constexpr u32 UNUSED = ~0u;
    u32 used = 0;
    for (u32 symbol = lane_index(); symbol < symbols; symbol += WARP) used += counts[symbol] > 0;
    const bool needs_more = warp_sum(used) < 2;
    used = 0;
    for (u32 symbol = lane_index(); symbol < symbols; symbol += WARP) {
        const u32 weight = max(counts[symbol], u32(needs_more && symbol < 2));
        space.keys[symbol] = weight ? weight << 9 | symbol : UNUSED;
        used += weight > 0;
        codes[symbol] = 0;
    }
    used = warp_sum(used);
    __syncwarp();
    for (u32 symbol = lane_index(); symbol < symbols; symbol += WARP) {
        const u32 key = space.keys[symbol];
        if (key == UNUSED) continue;
        u32 rank = 0;
        for (u32 other = 0; other < symbols; other++) rank += space.keys[other] < key;
        space.by_weight[rank] = symbol;
        space.depths[rank] = key >> 9;
    }
    __syncwarp();
    if (lane_index() == 0) {
        weights_to_depths(space.depths, used);
        u32* of_length = space.of_length;
        u32 filled = 0;
        for (u32 length = 0; length <= longest; length++) of_length[length] = 0;
        for (u32 rank = 0; rank < used; rank++) {
            const u32 length = min(space.depths[rank], longest);
            of_length[length]++;
            filled += 1 << (longest - length);
        }
        // Cutting the deep codes overfilled the code. Pairing one with a shorter code frees one place.
        for (; filled > 1u << longest; filled--) {
            u32 length = longest - 1;
            while (!of_length[length]) length--;
            of_length[longest]--, of_length[length]--, of_length[length + 1] += 2;
        }
        // From here on, `of_length` is the next code of each length.
        for (u32 length = 1, rank = used, code = 0; length <= longest; length++) {
            const u32 count = of_length[length];
            for (u32 i = 0; i < count; i++) codes[space.by_weight[--rank]] = length;
            of_length[length] = code;
            code = (code + count) << 1;
        }
        for (u32 symbol = 0; symbol < symbols; symbol++) {
            if (const u32 length = codes[symbol]) codes[symbol] = field(__brev(of_length[length]++) >> (32 - length), length);
        }
    }
    __syncwarp();
}
