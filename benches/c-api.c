/* c-api REPEAT [OPTION VALUE]... FILE: loads through libmatgpu, and prints the seconds of each pass.
   It takes a few of the options of `matgpu load`, and like it leaves out starting CUDA. */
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

static double time_load(const char *name, const char *path, const matgpu_options *options) {
    matgpu_file *file;
    matgpu_value loaded;
    check(matgpu_settle_memory());
    double start = now();
    check(matgpu_open(name, &file));
    check(matgpu_load_many(file, &path, path != NULL, options, &loaded));
    matgpu_close(file);
    double seconds = now() - start;
    matgpu_free(&loaded);
    return seconds;
}

static int is(char **pair, const char *option, const char *value) {
    return !strcmp(pair[0], option) && !strcmp(pair[1], value);
}

int main(int argc, char **argv) {
    matgpu_options options = {0};
    const char *path = NULL;
    int is_wrong = argc < 3 || argc % 2 == 0;
    for (char **pair = argv + 2; !is_wrong && pair < argv + argc - 1; pair += 2) {
        if (is(pair, "--to", "gpu")) options.to = MATGPU_TO_DEVICE;
        else if (is(pair, "--to", "pinned")) options.to = MATGPU_TO_PINNED;
        else if (is(pair, "--to", "host")) options.to = MATGPU_TO_HOST;
        else if (is(pair, "--order", "row")) options.order = MATGPU_ROW_MAJOR;
        else if (is(pair, "--dtype", "float32")) options.cast = MATGPU_FLOAT32;
        else if (!strcmp(pair[0], "--var")) path = pair[1];
        else is_wrong = 1;
    }
    if (is_wrong) {
        fprintf(stderr, "usage: %s REPEAT [--to PLACE] [--var PATH] [--order row] [--dtype float32] FILE\n", argv[0]);
        return 2;
    }
    if (options.to != MATGPU_TO_HOST) check(matgpu_prepare_device(0));
    for (int left = atoi(argv[1]); left > 0; left--) printf("%.9f\n", time_load(argv[argc - 1], path, &options));
    return 0;
}
