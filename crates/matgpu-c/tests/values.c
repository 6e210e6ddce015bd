// Describing, loading and walking on the host.
#include <pthread.h>
#include <stdint.h>

#include "check.h"

static const matgpu_options TO_HOST = {.to = MATGPU_TO_HOST};

static void describes_by_paths_that_load(matgpu_file *file) {
    matgpu_info info;
    OK(matgpu_describe(file, "records", 1, &info));
    CHECK(info.kind == MATGPU_STRUCT && info.rank == 2 && info.shape[1] == 3 && info.child_count == 12);
    const matgpu_info *x = &info.children[6];
    CHECK(!strcmp(x->path, "records(4).x") && !strcmp(x->class_name, "double"));
    CHECK(x->type == MATGPU_FLOAT64 && !x->is_complex && x->shape[0] == 4 && x->size_bytes == 96);
    for (size_t n = 0; n < info.child_count; n++) {
        matgpu_value value;
        OK(matgpu_load(file, info.children[n].path, &TO_HOST, &value));
        CHECK(value.kind == info.children[n].kind && value.size_bytes == info.children[n].size_bytes);
        matgpu_free(&value);
    }
    matgpu_info_free(&info);
    matgpu_info_free(&info);
}

static void loads_into_locked_memory_by_default(matgpu_file *file) {
    matgpu_value cube;
    OK(matgpu_load(file, "cube", NULL, &cube));
    CHECK(cube.memory != MATGPU_MEMORY_PAGEABLE && cube.memory != MATGPU_MEMORY_DEVICE);
    CHECK(cube.kind == MATGPU_ARRAY && cube.type == MATGPU_FLOAT64 && cube.rank == 3 && cube.shape[2] == 7);
    CHECK(cube.pitch_bytes == 24 && cube.width_bytes == 24 && cube.height == 5 && cube.size_bytes == 840);
    for (size_t n = 0; n < 105; n++) CHECK(((double *)cube.data)[n] == cube_at(n));
    matgpu_free(&cube);
    CHECK(!cube.data);
    matgpu_free(&cube);
}

static void slices_casts_and_transposes(matgpu_file *file) {
    matgpu_options options = {.layout = MATGPU_LAYOUT_DRIVER_PITCH, .order = MATGPU_ROW_MAJOR, .cast = MATGPU_FLOAT32};
    matgpu_value part;
    OK(matgpu_load(file, "large(2:2:end,3:9)", &options, &part));
    CHECK(part.type == MATGPU_FLOAT32 && part.shape[0] == 65 && part.shape[1] == 7 && part.width_bytes == 28);
    CHECK(part.strides[0] == 512 && part.strides[1] == 4 && part.leading_dimension == 128);
    for (size_t i = 0; i < 65; i++)
        for (size_t j = 0; j < 7; j++) CHECK(((float *)part.data)[i * 128 + j] == large_at(2 * i + 1 + (j + 2) * 131));
    matgpu_free(&part);
}

static void splits_complex_numbers(matgpu_file *file) {
    for (int split = 0; split < 2; split++) {
        matgpu_options options = {.split_complex = split};
        matgpu_value z;
        OK(matgpu_load(file, "complex_cube", &options, &z));
        CHECK(z.is_complex && z.type == MATGPU_FLOAT32 && z.imaginary_offset == (split ? 420 : 4));
        char *eighth = (char *)z.data + 2 * z.strides[0] + z.strides[1];
        CHECK(*(float *)eighth == 8 && *(float *)(eighth + z.imaginary_offset) == -4);
        matgpu_free(&z);
    }
}

static void gives_csc(matgpu_file *file) {
    matgpu_options wide = {.index_type = MATGPU_INT64};
    matgpu_value s;
    OK(matgpu_load(file, "sparse", &wide, &s));
    CHECK(s.kind == MATGPU_SPARSE && s.index_type == MATGPU_INT64 && s.shape[0] == 7 && s.shape[1] == 5);
    const int64_t *starts = s.column_starts, *rows = s.row_indices;
    double dense[35] = {0};
    for (int j = 0; j < 5; j++)
        for (int64_t n = starts[j]; n < starts[j + 1]; n++) dense[rows[n] + j * 7] = ((double *)s.data)[n];
    for (size_t n = 0; n < 35; n++) CHECK(dense[n] == sparse_at(n));
    CHECK(s.nonzeros == (size_t)starts[5]);
    matgpu_free(&s);
}

static void walks_cells_structs_and_text(matgpu_file *file) {
    const char *paths[] = {"records", "cells", "text_unicode_matrix", "text_empty"}, *text;
    matgpu_value all, inner;
    OK(matgpu_load_many(file, paths, 4, &TO_HOST, &all));
    CHECK(all.kind == MATGPU_STRUCT && all.field_count == 4 && !*all.warnings);
    OK(matgpu_field(&all, 0, "records", &inner));
    OK(matgpu_field_name(&inner, 1, &text));
    CHECK(inner.field_count == 2 && inner.child_count == 12 && !strcmp(text, "name"));
    OK(matgpu_field(&inner, 4, "name", &inner));
    OK(matgpu_text(&inner, 0, &text));
    CHECK(!strcmp(text, "trial 5") && !strcmp(inner.class_name, "char"));

    OK(matgpu_child(&all, 1, &inner));
    CHECK(inner.kind == MATGPU_CELL && inner.child_count == 6);
    OK(matgpu_child(&inner, 3, &inner));
    OK(matgpu_child(&inner, 0, &inner));
    matgpu_free(&inner);
    CHECK(inner.type == MATGPU_UINT8 && ((uint8_t *)inner.data)[2] == 3);

    OK(matgpu_child(&all, 2, &inner));
    OK(matgpu_text(&inner, 1, &text));
    CHECK(!strcmp(text, "aßc"));
    OK(matgpu_child(&all, 3, &inner));
    OK(matgpu_text(&inner, 0, &text));
    CHECK(!*text);
    matgpu_free(&all);
}

static void visit(const matgpu_value *value) {
    CHECK(value->rank >= 2 && *value->class_name);
    for (size_t n = 0; n < value->child_count; n++) {
        matgpu_value child;
        OK(matgpu_child(value, n, &child));
        visit(&child);
    }
}

static void loads_every_variable(matgpu_file *file) {
    matgpu_value all;
    size_t count;
    OK(matgpu_variable_count(file, &count));
    OK(matgpu_load_many(file, NULL, 0, &TO_HOST, &all));
    CHECK(count > 40 && all.field_count == count);
    for (size_t n = 0; n < count; n++) {
        const char *in_file, *loaded;
        OK(matgpu_variable_name(file, n, &in_file));
        OK(matgpu_field_name(&all, n, &loaded));
        CHECK(!strcmp(in_file, loaded));
    }
    visit(&all);
    matgpu_free(&all);
}

static void fills_the_callers_buffer(matgpu_file *file) {
    double tight[105];
    matgpu_buffer any_shape = {.data = tight, .size_bytes = sizeof tight, .type = MATGPU_FLOAT64};
    OK(matgpu_load_into(file, "cube", NULL, &any_shape));
    for (size_t n = 0; n < 105; n++) CHECK(tight[n] == cube_at(n));

    float c_style[3][8] = {{0}};
    const size_t shape[] = {3, 5}, strides[] = {sizeof c_style[0], sizeof(float)};
    matgpu_buffer strided = {c_style, sizeof c_style, MATGPU_FLOAT32, 0, 2, shape, strides};
    matgpu_options cast = {.cast = MATGPU_FLOAT32};
    OK(matgpu_load_into(file, "cube(:,:,2)", &cast, &strided));
    for (size_t i = 0; i < 3; i++)
        for (size_t j = 0; j < 8; j++) CHECK(c_style[i][j] == (j < 5 ? cube_at(15 + i + 3 * j) : 0));
}

static void outlives_a_file_in_memory(void) {
    static char bytes[1 << 20];
    FILE *disk = fopen("fixtures/classes_v7.mat", "rb");
    size_t size = fread(bytes, 1, sizeof bytes, disk);
    fclose(disk);
    matgpu_file *file;
    matgpu_value cube;
    OK(matgpu_open_bytes(bytes, size, &file));
    OK(matgpu_load(file, "cube", NULL, &cube));
    matgpu_close(file);
    memset(bytes, 0, size);
    CHECK(((double *)cube.data)[104] == cube_at(104) && cube.shape[1] == 5);
    matgpu_free(&cube);
}

static void *load_and_fail(void *file) {
    matgpu_value large;
    int is_right = !*matgpu_last_error() && !matgpu_load(file, "large", &TO_HOST, &large) &&
                   ((int32_t *)large.data)[5000] == large_at(5000);
    if (is_right) matgpu_free(&large);
    return is_right && matgpu_load(file, "absent", &TO_HOST, &large) == MATGPU_NOT_FOUND ? file : NULL;
}

static void threads_share_a_file_but_not_errors(matgpu_file *file) {
    pthread_t threads[8];
    for (int n = 0; n < 8; n++) OK(pthread_create(&threads[n], NULL, load_and_fail, file));
    for (int n = 0; n < 8; n++) {
        void *result;
        OK(pthread_join(threads[n], &result));
        CHECK(result == file);
    }
    CHECK(!strstr(matgpu_last_error(), "absent"));
}

int main(void) {
    const char *paths[] = {"fixtures/classes_v6.mat", "fixtures/classes_v7.mat", "fixtures/classes_v73.mat"};
    for (int n = 0; n < 3; n++) {
        matgpu_file *file = fixture(paths[n]);
        puts(paths[n]);
        RUN(describes_by_paths_that_load(file));
        RUN(loads_into_locked_memory_by_default(file));
        RUN(slices_casts_and_transposes(file));
        RUN(splits_complex_numbers(file));
        RUN(gives_csc(file));
        RUN(walks_cells_structs_and_text(file));
        RUN(loads_every_variable(file));
        RUN(fills_the_callers_buffer(file));
        RUN(threads_share_a_file_but_not_errors(file));
        matgpu_close(file);
    }
    RUN(outlives_a_file_in_memory());
    return summary();
}
