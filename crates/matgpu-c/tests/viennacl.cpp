// A padded:128 host buffer is exactly what viennacl::fast_copy takes and gives.
#include <vector>
#include <viennacl/matrix.hpp>

#include "check.h"

template <typename Order>
void round_trip(matgpu_file *file, size_t rows, size_t cols, matgpu_order order) {
    matgpu_options options = {};
    options.layout = MATGPU_LAYOUT_PADDED;
    options.padding = 128;
    options.order = order;
    options.cast = MATGPU_FLOAT32;
    std::string path = "large(1:" + std::to_string(rows) + ",1:" + std::to_string(cols) + ")";
    matgpu_value a;
    OK(matgpu_load(file, path.c_str(), &options, &a));
    float *padded = static_cast<float *>(a.data);

    viennacl::matrix<float, Order> matrix(rows, cols);
    CHECK(matrix.internal_size() * sizeof(float) == a.size_bytes);
    viennacl::fast_copy(padded, padded + matrix.internal_size(), matrix);
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < cols; j++) CHECK(float(matrix(i, j)) == large_at(i + j * 131));

    matrix *= 2.0f;
    viennacl::fast_copy(matrix, padded);
    std::vector<float> tight(rows * cols, -1);
    OK(matgpu_download(&a, MATGPU_COLUMN_MAJOR, tight.data(), tight.size() * sizeof(float)));
    for (size_t n = 0; n < tight.size(); n++) CHECK(tight[n] == 2 * large_at(n % rows + n / rows * 131));
    matgpu_free(&a);
}

int main() {
    matgpu_file *file = fixture("fixtures/classes_v7.mat");
    RUN(round_trip<viennacl::row_major>(file, 3, 3, MATGPU_ROW_MAJOR));
    RUN(round_trip<viennacl::row_major>(file, 131, 67, MATGPU_ROW_MAJOR));
    RUN(round_trip<viennacl::column_major>(file, 3, 3, MATGPU_COLUMN_MAJOR));
    RUN(round_trip<viennacl::column_major>(file, 131, 67, MATGPU_COLUMN_MAJOR));
    matgpu_close(file);
    return summary();
}
