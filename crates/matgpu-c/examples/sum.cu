// Loads a matrix into a pitched device array, and sums it with a kernel.
//
//     nvcc sum.cu $(pkg-config --cflags --libs matgpu) -o sum && ./sum example.mat
#include <matgpu.h>

#include <cstdio>

// A block for each column, since a column is contiguous.
__global__ void add_up(cudaPitchedPtr a, size_t rows, double *sum) {
    const float *column = (const float *)((const char *)a.ptr + blockIdx.x * a.pitch);
    double part = 0;
    for (size_t i = threadIdx.x; i < rows; i += blockDim.x) part += column[i];
    atomicAdd(sum, part);
}

static int fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    return 1;
}

int main(int argc, char **argv) {
    if (argc < 2) return fail("usage: sum FILE [PATH]");
    const char *path = argc > 2 ? argv[2] : "image";
    matgpu_options options = {};
    options.to = MATGPU_TO_DEVICE;
    options.cast = MATGPU_FLOAT32;
    matgpu_file *file;
    matgpu_value a;
    if (matgpu_open(argv[1], &file) || matgpu_load(file, path, &options, &a)) return fail(matgpu_last_error());
    matgpu_close(file);
    if (a.kind != MATGPU_ARRAY || a.rank != 2 || a.is_complex) return fail("that is not a real matrix");

    double *on_device, sum;
    cudaMalloc(&on_device, sizeof sum);
    cudaMemset(on_device, 0, sizeof sum);
    add_up<<<a.shape[1], 64>>>(MATGPU_PITCHED_PTR(a), a.shape[0], on_device);
    cudaMemcpy(&sum, on_device, sizeof sum, cudaMemcpyDeviceToHost);
    if (cudaError_t error = cudaGetLastError()) return fail(cudaGetErrorString(error));
    printf("the sum of %s is %.4f\n", path, sum);
    cudaFree(on_device);
    matgpu_free(&a);
}
