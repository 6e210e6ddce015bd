// Kernels as a user would write them from docs/layouts.md. They share no code with matgpu's own.

typedef unsigned char byte;

struct Shape {
    size_t rows, cols, pages, item_bytes;
};

// The element that this thread handles; `n` is its column-major position.
struct Element {
    size_t n, i, j, k;
    __device__ Element(Shape s)
        : n(blockIdx.x * blockDim.x + threadIdx.x),
          i(n % s.rows),
          j(n / s.rows % s.cols),
          k(n / s.rows / s.cols) {}
};

__device__ void emit(byte* out, Shape s, Element e, const byte* item) {
    if (e.k >= s.pages) return;
    for (size_t b = 0; b < s.item_bytes; b++) out[e.n * s.item_bytes + b] = item[b];
}

__device__ size_t round_up(size_t n, size_t multiple) { return (n + multiple - 1) / multiple * multiple; }

extern "C" __global__ void read_columns(byte* out, const byte* a, Shape s, size_t pitch) {
    Element e(s);
    emit(out, s, e, a + (e.j + e.k * s.cols) * pitch + e.i * s.item_bytes);
}

extern "C" __global__ void read_rows(byte* out, const byte* a, Shape s, size_t pitch) {
    Element e(s);
    if (s.pages == 1) emit(out, s, e, a + e.i * pitch + e.j * s.item_bytes);
    else emit(out, s, e, a + (e.i * s.cols + e.j) * pitch + e.k * s.item_bytes);
}

extern "C" __global__ void read_padded_columns(byte* out, const byte* a, Shape s, size_t multiple) {
    Element e(s);
    size_t rows = round_up(s.rows, multiple), cols = round_up(s.cols, multiple);
    emit(out, s, e, a + (e.i + e.j * rows + e.k * rows * cols) * s.item_bytes);
}

extern "C" __global__ void read_padded_rows(byte* out, const byte* a, Shape s, size_t multiple) {
    Element e(s);
    size_t rows = round_up(s.rows, multiple), cols = round_up(s.cols, multiple);
    emit(out, s, e, a + (e.i * cols + e.j + e.k * rows * cols) * s.item_bytes);
}

// Keeps its stream busy, so that work which is wrongly unordered runs too early.
extern "C" __global__ void dawdle(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

__constant__ float coefficients[7][5][3];

extern "C" __global__ void read_coefficients(float* out, Shape s) {
    Element e(s);
    if (e.k < s.pages) out[e.n] = coefficients[e.k][e.j][e.i];
}

enum Access { TEX_1D, TEX_2D, TEX_3D, LAYERED_1D, LAYERED_2D, FETCH };

template <typename Texel>
__device__ void sample(Texel* out, cudaTextureObject_t t, int access, const float* points, size_t count) {
    size_t n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= count) return;
    float x = points[3 * n], y = points[3 * n + 1], z = points[3 * n + 2];
    switch (access) {
        case TEX_1D: out[n] = tex1D<Texel>(t, x); break;
        case TEX_2D: out[n] = tex2D<Texel>(t, x, y); break;
        case TEX_3D: out[n] = tex3D<Texel>(t, x, y, z); break;
        case LAYERED_1D: out[n] = tex1DLayered<Texel>(t, x, (int)y); break;
        case LAYERED_2D: out[n] = tex2DLayered<Texel>(t, x, y, (int)z); break;
        case FETCH: out[n] = tex1Dfetch<Texel>(t, (int)x); break;
    }
}

extern "C" __global__ void sample_floats(float4* out, cudaTextureObject_t t, int access, const float* points, size_t count) {
    sample(out, t, access, points, count);
}

extern "C" __global__ void sample_integers(int4* out, cudaTextureObject_t t, int access, const float* points, size_t count) {
    sample(out, t, access, points, count);
}

extern "C" __global__ void negate_surface(cudaSurfaceObject_t u, int access, Shape s) {
    Element e(s);
    if (e.k >= s.pages) return;
    int x = e.i * sizeof(float), y = e.j, z = e.k;
    switch (access) {
        case TEX_1D: surf1Dwrite(-surf1Dread<float>(u, x), u, x); break;
        case TEX_2D: surf2Dwrite(-surf2Dread<float>(u, x, y), u, x, y); break;
        case TEX_3D: surf3Dwrite(-surf3Dread<float>(u, x, y, z), u, x, y, z); break;
        case LAYERED_1D: surf1DLayeredwrite(-surf1DLayeredread<float>(u, x, y), u, x, y); break;
        case LAYERED_2D: surf2DLayeredwrite(-surf2DLayeredread<float>(u, x, y, z), u, x, y, z); break;
    }
}
