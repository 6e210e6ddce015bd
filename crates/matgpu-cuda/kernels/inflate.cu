// Inflates zlib streams. docs/gpu-inflate.md explains how the five kernels fit together.
#include "inflate/find.cuh"
#include "inflate/decode.cuh"
#include "inflate/expand.cuh"
#include "inflate/resolve.cuh"
#include "inflate/checksum.cuh"
