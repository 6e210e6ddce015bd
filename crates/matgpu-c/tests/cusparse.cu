// cuSPARSE takes a loaded sparse matrix as it is. It needs a GPU.
#include <cusparse.h>

#include "check.h"

static void multiplies(const char *filename, matgpu_type asked, matgpu_type given) {
    matgpu_options options = {};
    options.to = MATGPU_TO_DEVICE;
    options.index_type = asked;
    matgpu_file *file = fixture(filename);
    matgpu_value s;
    OK(matgpu_load(file, "sparse", &options, &s));
    matgpu_close(file);
    CHECK(s.kind == MATGPU_SPARSE && s.type == MATGPU_FLOAT64 && s.index_type == given);

    // Each column has its own power of 100, so the product shows every element.
    double x[5] = {1, 1e2, 1e4, 1e6, 1e8}, y[7], one = 1, zero = 0, *x_memory, *y_memory;
    OK(cudaMalloc(&x_memory, sizeof x));
    OK(cudaMalloc(&y_memory, sizeof y));
    OK(cudaMemcpy(x_memory, x, sizeof x, cudaMemcpyHostToDevice));
    OK(cudaMemset(y_memory, 0x11, sizeof y));

    cusparseHandle_t handle;
    cusparseSpMatDescr_t matrix;
    cusparseDnVecDescr_t from, to;
    cusparseIndexType_t index = given == MATGPU_INT32 ? CUSPARSE_INDEX_32I : CUSPARSE_INDEX_64I;
    OK(cusparseCreate(&handle));
    OK(cusparseCreateCsc(&matrix, s.shape[0], s.shape[1], s.nonzeros, s.column_starts, s.row_indices, s.data,
                         index, index, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
    OK(cusparseCreateDnVec(&from, 5, x_memory, CUDA_R_64F));
    OK(cusparseCreateDnVec(&to, 7, y_memory, CUDA_R_64F));
    const cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
    const cusparseSpMVAlg_t method = CUSPARSE_SPMV_ALG_DEFAULT;
    size_t scratch_bytes;
    void *scratch;
    OK(cusparseSpMV_bufferSize(handle, plain, &one, matrix, from, &zero, to, CUDA_R_64F, method, &scratch_bytes));
    OK(cudaMalloc(&scratch, scratch_bytes + 1));
    OK(cusparseSpMV(handle, plain, &one, matrix, from, &zero, to, CUDA_R_64F, method, scratch));
    OK(cudaMemcpy(y, y_memory, sizeof y, cudaMemcpyDeviceToHost));
    for (size_t i = 0; i < 7; i++) {
        double wanted = 0;
        for (size_t j = 0; j < 5; j++) wanted += sparse_at(i + j * 7) * x[j];
        CHECK(fabs(y[i] - wanted) < 0.01);
    }
    OK(cusparseDestroySpMat(matrix) || cusparseDestroyDnVec(from) || cusparseDestroyDnVec(to) || cusparseDestroy(handle));
    OK(cudaFree(scratch) || cudaFree(x_memory) || cudaFree(y_memory));
    matgpu_free(&s);
}

int main() {
    RUN(multiplies("fixtures/classes_v7.mat", MATGPU_NO_TYPE, MATGPU_INT32));
    RUN(multiplies("fixtures/classes_v7.mat", MATGPU_INT64, MATGPU_INT64));
    RUN(multiplies("fixtures/classes_v73.mat", MATGPU_INT32, MATGPU_INT32));
    RUN(multiplies("fixtures/classes_v73.mat", MATGPU_INT64, MATGPU_INT64));
    return summary();
}
