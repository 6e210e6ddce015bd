/* Loads every variable of the given files through libmatgpu, and prints the seconds that it took.
   As `matgpu load --repeat` does, it leaves out starting CUDA and, on the GPU, times a warm load. */
#include <matgpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"

static void check(matgpu_status status) {
    if (status == MATGPU_OK) return;
    fprintf(stderr, "%s\n", matgpu_last_error());
    exit(1);
}

static double time_load(char **paths, int count, const matgpu_options *options) {
    matgpu_value *loaded = calloc(count, sizeof *loaded);
    double start = now();
    for (int n = 0; n < count; n++) {
        matgpu_file *file;
        check(matgpu_open(paths[n], &file));
        check(matgpu_load_many(file, NULL, 0, options, &loaded[n]));
        matgpu_close(file);
    }
    double seconds = now() - start;
    for (int n = 0; n < count; n++) matgpu_free(&loaded[n]);
    free(loaded);
    return seconds;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s gpu|pinned|host FILE...\n", argv[0]);
        return 2;
    }
    matgpu_options options = {0};
    if (!strcmp(argv[1], "gpu")) options.to = MATGPU_TO_DEVICE;
    if (!strcmp(argv[1], "host")) options.to = MATGPU_TO_HOST;
    if (options.to != MATGPU_TO_HOST) check(matgpu_prepare_device(0));
    if (options.to == MATGPU_TO_DEVICE) {
        time_load(argv + 2, argc - 2, &options);
        check(matgpu_settle_memory());
    }
    printf("%.9f\n", time_load(argv + 2, argc - 2, &options));
    return 0;
}
