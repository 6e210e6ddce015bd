// Deflates bytes in device memory. They are cut into units of at most 64 KiB, and one warp makes each
// unit one dynamic block. `plan_blocks` finds its matches and codes, which give its exact length, and
// `encode_blocks` then writes the blocks end to end.
#include "deflate/encode.cuh"
#include "deflate/plan.cuh"
