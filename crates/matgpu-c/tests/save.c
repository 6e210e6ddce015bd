// What is saved from C loads again. The first argument is a file to write.
#include "check.h"

#define SIZES(...) ((const size_t[]){__VA_ARGS__})
#define NUMBER(label, x) {.name = label, .type = MATGPU_FLOAT64, .data = &(double){x}}
#define VECTOR(c_type, kind, n, ...) {.type = kind, .rank = 1, .shape = SIZES(n), .data = (c_type[]){__VA_ARGS__}}

static const char *path;

static void every_kind(matgpu_save_format format) {
    // Two rows of three, row-major, with a gap after each.
    const float rows[2][4] = {{1, 2, 3, -1}, {4, 5, 6, -1}};
    const matgpu_variable records[] = {NUMBER("x", 1), NUMBER("y", 2), NUMBER(NULL, 3), NUMBER(NULL, 4)};
    const matgpu_variable cells[] = {NUMBER(NULL, 7), {.kind = MATGPU_TEXT, .data = "caf\xc3\xa9"}};
    const matgpu_variable csc[] = {
        VECTOR(int, MATGPU_INT32, 3, 0, 1, 2), VECTOR(int, MATGPU_INT32, 2, 2, 0), VECTOR(float, MATGPU_FLOAT32, 2, 5, 6)};
    const matgpu_variable variables[] = {
        {.name = "A", .type = MATGPU_FLOAT32, .data = rows, .rank = 2, .shape = SIZES(2, 3), .strides = (ptrdiff_t[]){16, 4}},
        {.name = "s", .kind = MATGPU_STRUCT, .rank = 2, .shape = SIZES(1, 2), .child_count = 4, .children = records},
        {.name = "c", .kind = MATGPU_CELL, .child_count = 2, .children = cells},
        {.name = "S", .kind = MATGPU_SPARSE, .rank = 2, .shape = SIZES(3, 2), .child_count = 3, .children = csc},
    };
    OK(matgpu_save(path, variables, 4, &(matgpu_save_options){.format = format}));

    matgpu_file *file = fixture(path);
    const matgpu_options host = {.to = MATGPU_TO_HOST};
    matgpu_value A, y, text, S;
    OK(matgpu_load(file, "A", &host, &A));
    CHECK(A.shape[0] == 2 && A.shape[1] == 3 && !memcmp(A.data, (float[]){1, 4, 2, 5, 3, 6}, 24));
    OK(matgpu_load(file, "s(2).y", &host, &y));
    CHECK(*(double *)y.data == 4);
    OK(matgpu_load(file, "c{2}", &host, &text));
    CHECK(text.shape[1] == 4 && ((unsigned short *)text.data)[3] == 0xe9);
    OK(matgpu_load(file, "S", &host, &S));
    CHECK(S.kind == MATGPU_SPARSE && S.type == MATGPU_FLOAT64 && ((double *)S.data)[1] == 6);
    matgpu_free(&A), matgpu_free(&y), matgpu_free(&text), matgpu_free(&S), matgpu_close(file);
}

static void refusals(void) {
    matgpu_variable bad = NUMBER("2x", 1), loop = {.name = "c", .kind = MATGPU_CELL, .child_count = 1};
    loop.children = &loop;
    REFUSED(matgpu_save(NULL, NULL, 0, NULL), MATGPU_INVALID_ARGUMENT, "filename is null");
    REFUSED(matgpu_save(path, NULL, 1, NULL), MATGPU_INVALID_ARGUMENT, "variables is null");
    REFUSED(matgpu_save(path, &bad, 1, NULL), MATGPU_INVALID_ARGUMENT, "start with a letter");
    REFUSED(matgpu_save(path, &loop, 1, NULL), MATGPU_INVALID_ARGUMENT, "contains itself");
    bad.name = "x";
    REFUSED(matgpu_save(path, &bad, 1, &(matgpu_save_options){.format = 9}), MATGPU_INVALID_ARGUMENT, "format");
    REFUSED(matgpu_save("no/such/folder.mat", &bad, 1, NULL), MATGPU_IO_ERROR, "folder.mat");
    bad.rank = 2, bad.shape = SIZES(1 << 15, 1 << 15), bad.strides = (ptrdiff_t[]){0, 0};
    REFUSED(matgpu_save(path, &bad, 1, &(matgpu_save_options){.format = MATGPU_SAVE_V7}), MATGPU_LIMIT, "7.3");
    bad.data = NULL;
    REFUSED(matgpu_save(path, &bad, 1, NULL), MATGPU_INVALID_ARGUMENT, "data is null");
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    path = arguments[1];
    RUN(every_kind(MATGPU_SAVE_V6));
    RUN(every_kind(MATGPU_SAVE_V7));
    RUN(every_kind(MATGPU_SAVE_V73));
    RUN(refusals());
    return summary();
}
