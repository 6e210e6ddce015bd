// The kernels of the Rust examples. scripts/make_kernels.py compiles them.

// Thread (i, j) handles A(i+1, j+1). Neighbouring threads read neighbouring rows, so reads coalesce.
extern "C" __global__ void square(float* a, size_t pitch_bytes, int rows, int cols) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y;
    if (i >= rows || j >= cols) return;
    float* column = (float*)((char*)a + j * pitch_bytes);
    column[i] *= column[i];
}

// One explicit step of the heat equation. The texture clamps, so no heat leaves through a face.
extern "C" __global__ void diffuse(float* next, cudaTextureObject_t u, int rows, int cols) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y, k = blockIdx.z;
    if (i >= rows) return;
    float here = tex3D<float>(u, i, j, k);
    float around = tex3D<float>(u, i - 1, j, k) + tex3D<float>(u, i + 1, j, k) +
                   tex3D<float>(u, i, j - 1, k) + tex3D<float>(u, i, j + 1, k) +
                   tex3D<float>(u, i, j, k - 1) + tex3D<float>(u, i, j, k + 1);
    next[i + rows * (j + (size_t)cols * k)] = here + (around - 6 * here) / 8;
}

extern "C" __global__ void look_up(float* out, cudaTextureObject_t table, const unsigned short* keys, int count) {
    int n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n < count) out[n] = tex1Dfetch<float>(table, keys[n] * 64);
}
