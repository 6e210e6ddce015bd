// matgpu's results under the CUDA runtime API, in the same process. It needs a GPU.
#include <vector>

#include "check.h"

static matgpu_file *file;
static const size_t ROWS = 131, COLS = 67;
// Where kernels put what they read, in column-major order.
static float *found;
static cudaStream_t stream;

__constant__ float coefficients[7][5][3];

// These are launched as <<<dim3(cols, pages), rows>>>.
__device__ int position() { return threadIdx.x + blockDim.x * (blockIdx.x + gridDim.x * blockIdx.y); }

__global__ void read_pitched(float *out, cudaPitchedPtr a) {
    out[position()] = ((float *)((char *)a.ptr + (blockIdx.x + blockIdx.y * a.ysize) * a.pitch))[threadIdx.x];
}

__global__ void read_constant(float *out) { out[position()] = coefficients[blockIdx.y][blockIdx.x][threadIdx.x]; }

__global__ void read_texture(float *out, cudaTextureObject_t t, matgpu_texture_kind kind, float offset) {
    float x = threadIdx.x + offset, y = blockIdx.x + offset, z = blockIdx.y + offset;
    float &result = out[position()];
    switch (kind) {
        case MATGPU_TEXTURE_1D: result = tex1D<float>(t, position() + offset); break;
        case MATGPU_TEXTURE_LINEAR: result = tex1Dfetch<float>(t, position()); break;
        case MATGPU_TEXTURE_2D:
        case MATGPU_TEXTURE_PITCHED: result = tex2D<float>(t, x, y + gridDim.x * blockIdx.y); break;
        case MATGPU_TEXTURE_1D_LAYERED: result = tex1DLayered<float>(t, x, blockIdx.x + gridDim.x * blockIdx.y); break;
        case MATGPU_TEXTURE_2D_LAYERED: result = tex2DLayered<float>(t, x, y, blockIdx.y); break;
        default: result = tex3D<float>(t, x, y, z);
    }
}

__global__ void read_two_words(float *out, cudaTextureObject_t t) {
    int2 words = tex3D<int2>(t, threadIdx.x, blockIdx.x, blockIdx.y);
    out[position()] = __hiloint2double(words.y, words.x);
}

__global__ void double_surface(cudaSurfaceObject_t s) {
    int x = threadIdx.x * sizeof(float);
    surf3Dwrite(2 * surf3Dread<float>(s, x, blockIdx.x, blockIdx.y), s, x, blockIdx.x, blockIdx.y);
}

// Whether the kernels on the stream found these values. It then spoils what they found.
template <typename At>
static bool kernel_found(size_t count, At at, float factor = 1) {
    std::vector<float> values(count, -1);
    cudaMemcpyAsync(values.data(), found, count * sizeof(float), cudaMemcpyDeviceToHost, stream);
    cudaMemsetAsync(found, 0xFF, count * sizeof(float), stream);
    cudaStreamSynchronize(stream);
    if (cudaError_t error = cudaGetLastError()) return printf("%s\n", cudaGetErrorString(error)), false;
    for (size_t n = 0; n < count; n++)
        if (!(fabs(values[n] - factor * at(n)) < 1e-3)) return printf("element %zu is %g\n", n, values[n]), false;
    return true;
}

static matgpu_options floats_on_device() {
    matgpu_options options = {};
    options.to = MATGPU_TO_DEVICE;
    options.cast = MATGPU_FLOAT32;
    return options;
}

static void is_a_pitched_pointer(matgpu_layout layout, size_t padding) {
    matgpu_options options = floats_on_device();
    options.layout = layout;
    options.padding = padding;
    matgpu_value cube;
    OK(matgpu_load(file, "cube", &options, &cube));
    CHECK(cube.memory == MATGPU_MEMORY_DEVICE && cube.device == 0);
    read_pitched<<<dim3(5, 7), 3, 0, stream>>>(found, MATGPU_PITCHED_PTR(cube));
    CHECK(kernel_found(105, cube_at));

    float copied[105] = {}, downloaded[105] = {};
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = MATGPU_PITCHED_PTR(cube);
    copy.dstPtr = make_cudaPitchedPtr(copied, 12, 12, 5);
    copy.extent = make_cudaExtent(cube.width_bytes, 5, 7);
    copy.kind = cudaMemcpyDeviceToHost;
    OK(cudaMemcpy3D(&copy));
    OK(matgpu_download(&cube, MATGPU_COLUMN_MAJOR, downloaded, sizeof downloaded));
    for (size_t n = 0; n < 105; n++) CHECK(copied[n] == cube_at(n) && downloaded[n] == cube_at(n));
    matgpu_free(&cube);
}

static void uploads_pinned_memory(matgpu_pin pin, cudaStream_t on) {
    matgpu_options pinned = {}, options = floats_on_device();
    pinned.pin = pin;
    matgpu_value host, device;
    cudaPointerAttributes attributes;
    OK(matgpu_load(file, "large", &pinned, &host));
    OK(cudaPointerGetAttributes(&attributes, host.data));
    CHECK(attributes.type == cudaMemoryTypeHost);
    OK(matgpu_upload(&host, &options, on, &device));
    matgpu_free(&host);
    if (on != stream) OK(matgpu_stream_wait(&device, stream));
    read_pitched<<<COLS, ROWS, 0, stream>>>(found, MATGPU_PITCHED_PTR(device));
    OK(matgpu_wait(&device));
    matgpu_free(&device);
    CHECK(kernel_found(ROWS * COLS, large_at));
}

static void deliver(const char *path, const matgpu_buffer &buffer, bool by_upload) {
    matgpu_options options = floats_on_device();
    matgpu_value host = {};
    if (by_upload) OK(matgpu_load(file, path, nullptr, &host));
    OK(by_upload ? matgpu_upload_into(&host, &options, stream, &buffer) : matgpu_load_into(file, path, &options, &buffer));
    matgpu_free(&host);
}

static void fills_a_pitched_allocation(bool by_upload) {
    size_t shape[] = {ROWS, COLS}, strides[] = {sizeof(float), 0};
    void *memory;
    OK(cudaMallocPitch(&memory, &strides[1], ROWS * sizeof(float), COLS));
    OK(cudaMemsetAsync(memory, 0xFF, strides[1] * COLS, stream));
    deliver("large", {memory, strides[1] * COLS, MATGPU_FLOAT32, 0, 2, shape, strides}, by_upload);
    read_pitched<<<COLS, ROWS, 0, stream>>>(found, make_cudaPitchedPtr(memory, strides[1], ROWS, COLS));
    CHECK(kernel_found(ROWS * COLS, large_at));
    int gap = 0;
    OK(cudaMemcpy(&gap, (float *)memory + ROWS, sizeof gap, cudaMemcpyDeviceToHost));
    CHECK(gap == -1);
    OK(cudaFree(memory));
}

static void fills_a_constant_symbol(bool by_upload) {
    matgpu_buffer symbol = {nullptr, sizeof coefficients, MATGPU_FLOAT32, 0, 0, nullptr, nullptr};
    OK(cudaGetSymbolAddress(&symbol.data, coefficients));
    OK(cudaMemsetAsync(symbol.data, 0xFF, symbol.size_bytes, stream));
    deliver("cube", symbol, by_upload);
    read_constant<<<dim3(5, 7), 3, 0, stream>>>(found);
    CHECK(kernel_found(105, cube_at));

    matgpu_options options = floats_on_device();
    options.cast = symbol.type = MATGPU_FLOAT64;
    REFUSED(matgpu_load_into(file, "large", &options, &symbol), MATGPU_INVALID_ARGUMENT, "texture");
}

static void loads_a_texture(matgpu_texture_kind kind, bool linear_filter) {
    matgpu_options options = floats_on_device();
    matgpu_texture_options sampling = {};
    sampling.kind = kind;
    sampling.linear_filter = linear_filter;
    matgpu_texture texture;
    printf("kind %d: ", kind);
    OK(matgpu_load_texture(file, "cube", &options, &sampling, &texture));
    read_texture<<<dim3(5, 7), 3, 0, stream>>>(found, texture.object, kind, linear_filter ? 0.5f : 0);
    matgpu_texture_free(&texture);
    CHECK(kernel_found(105, cube_at));
}

static void doubles_need_two_words() {
    matgpu_texture_options sampling = {};
    matgpu_texture texture;
    REFUSED(matgpu_load_texture(file, "cube", nullptr, nullptr, &texture), MATGPU_UNSUPPORTED, "float32");
    sampling.two_words = 1;
    OK(matgpu_load_texture(file, "cube", nullptr, &sampling, &texture));
    read_two_words<<<dim3(5, 7), 3, 0, stream>>>(found, texture.object);
    CHECK(kernel_found(105, cube_at));
    matgpu_texture_free(&texture);
}

static void writes_a_surface_and_updates_the_texture() {
    matgpu_options options = floats_on_device();
    matgpu_texture_options sampling = {};
    sampling.with_surface = 1;
    matgpu_value cube;
    matgpu_texture texture;
    OK(matgpu_load(file, "cube", &options, &cube));
    OK(matgpu_texture_create(&cube, &sampling, &texture));
    cudaChannelFormatDesc channels;
    cudaExtent extent;
    unsigned flags;
    OK(cudaArrayGetInfo(&channels, &extent, &flags, (cudaArray_t)texture.array));
    CHECK(extent.width == 3 && extent.height == 5 && extent.depth == 7);

    double_surface<<<dim3(5, 7), 3, 0, stream>>>(texture.surface);
    read_texture<<<dim3(5, 7), 3, 0, stream>>>(found, texture.object, MATGPU_TEXTURE_3D, 0);
    CHECK(kernel_found(105, cube_at, 2));
    OK(matgpu_texture_update(&texture, &cube, stream));
    read_texture<<<dim3(5, 7), 3, 0, stream>>>(found, texture.object, MATGPU_TEXTURE_3D, 0);
    CHECK(kernel_found(105, cube_at));
    matgpu_texture_free(&texture);
    matgpu_free(&cube);
}

static void saves_a_pitched_allocation(cudaStream_t writer) {
    const char *path = "/tmp/matgpu-runtime-test.mat";
    const size_t shape[] = {3001, 1000};
    size_t pitch;
    void *data;
    OK(cudaMallocPitch(&data, &pitch, shape[0] * 4, shape[1]));
    OK(cudaMemsetAsync(data, 9, pitch * shape[1], stream));
    OK(cudaMemset2DAsync(data, pitch, 1, shape[0] * 4, shape[1], stream));
    const ptrdiff_t strides[] = {4, ptrdiff_t(pitch)};
    matgpu_variable variable = {};
    variable.name = "A", variable.type = MATGPU_UINT32, variable.data = data, variable.is_on_device = 1;
    variable.rank = 2, variable.shape = shape, variable.strides = strides;
    matgpu_save_options options = {};
    options.stream = writer;
    OK(matgpu_save(path, &variable, 1, &options));

    matgpu_file *saved = fixture(path);
    matgpu_options host = {};
    host.to = MATGPU_TO_HOST;
    matgpu_value value;
    OK(matgpu_load(saved, "A", &host, &value));
    CHECK(value.shape[0] == shape[0] && value.shape[1] == shape[1]);
    for (size_t n = 0; n < shape[0] * shape[1]; n++) CHECK(((unsigned *)value.data)[n] == 0x01010101);
    matgpu_free(&value), matgpu_close(saved), remove(path);
    OK(cudaFree(data));
}

int main() {
    file = fixture("fixtures/classes_v7.mat");
    if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) || cudaMalloc(&found, ROWS * COLS * sizeof(float)))
        return printf("%s\n", cudaGetErrorString(cudaGetLastError())), 1;
    RUN(is_a_pitched_pointer(MATGPU_LAYOUT_DEFAULT, 0));
    RUN(is_a_pitched_pointer(MATGPU_LAYOUT_DRIVER_PITCH, 0));
    RUN(is_a_pitched_pointer(MATGPU_LAYOUT_PADDED, 16));
    RUN(uploads_pinned_memory(MATGPU_PIN_AUTO, stream));
    RUN(uploads_pinned_memory(MATGPU_PIN_REGISTER, nullptr));
    RUN(uploads_pinned_memory(MATGPU_PIN_HOST_ALLOC, cudaStreamPerThread));
    RUN(fills_a_pitched_allocation(false));
    RUN(fills_a_pitched_allocation(true));
    for (int kind = MATGPU_TEXTURE_AUTO; kind <= MATGPU_TEXTURE_PITCHED; kind++)
        RUN(loads_a_texture(matgpu_texture_kind(kind), false));
    RUN(loads_a_texture(MATGPU_TEXTURE_3D, true));
    RUN(doubles_need_two_words());
    RUN(writes_a_surface_and_updates_the_texture());
    RUN(fills_a_constant_symbol(false));
    RUN(fills_a_constant_symbol(true));
    RUN(saves_a_pitched_allocation(stream));
    RUN(saves_a_pitched_allocation(nullptr));
    matgpu_close(file);
    return summary();
}
