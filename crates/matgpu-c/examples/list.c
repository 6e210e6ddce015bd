// Lists a MAT-file, and then sums one array in page-locked memory.
//
//     cc list.c $(pkg-config --cflags --libs matgpu) -o list && ./list example.mat
#include <matgpu.h>
#include <stdio.h>
#include <stdlib.h>

static void check(matgpu_status status) {
    if (status == MATGPU_OK) return;
    fprintf(stderr, "%s\n", matgpu_last_error());
    exit(1);
}

static void print(const matgpu_info *info) {
    // Names come from the file, and could hold control characters.
    for (const char *c = info->path; *c; c++) putchar(*c >= ' ' && *c <= '~' ? *c : '?');
    for (size_t axis = 0; axis < info->rank; axis++) printf("%c%zu", axis ? 'x' : ' ', info->shape[axis]);
    putchar('\n');
    for (size_t n = 0; n < info->child_count; n++) print(&info->children[n]);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: %s FILE [PATH]\n", argv[0]);
        return 2;
    }
    matgpu_file *file;
    size_t count;
    check(matgpu_open(argv[1], &file));
    check(matgpu_variable_count(file, &count));
    for (size_t n = 0; n < count; n++) {
        const char *name;
        matgpu_info info;
        check(matgpu_variable_name(file, n, &name));
        check(matgpu_describe(file, name, 2, &info));
        print(&info);
        matgpu_info_free(&info);
    }

    const char *path = argc > 2 ? argv[2] : "image";
    matgpu_options options = {.cast = MATGPU_FLOAT64};
    matgpu_value array;
    check(matgpu_load(file, path, &options, &array));
    matgpu_close(file);
    if (array.kind == MATGPU_ARRAY) {
        const double *numbers = array.data;
        double sum = 0;
        for (size_t n = 0; n < array.size_bytes / sizeof(double); n++) sum += numbers[n];
        printf("the sum of %s is %.4f\n", path, sum);
    }
    matgpu_free(&array);
    return 0;
}
