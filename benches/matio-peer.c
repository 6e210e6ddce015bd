/* matio-peer REPEAT FILE...: reads every variable with libmatio, and prints the seconds of each pass. */
#include <matio.h>
#include <stdio.h>
#include <stdlib.h>

#include "clock.h"

/* As for matgpu, freeing is no part of the time. */
static double time_load(const char *path) {
    double freeing = 0, start = now();
    mat_t *file = Mat_Open(path, MAT_ACC_RDONLY);
    int loaded = 0;
    for (matvar_t *variable; file && (variable = Mat_VarReadNext(file));) {
        if (!(loaded = variable->data != NULL)) break;
        double ready = now();
        Mat_VarFree(variable);
        freeing += now() - ready;
    }
    if (!loaded) {
        fprintf(stderr, "libmatio cannot read %s\n", path);
        exit(1);
    }
    Mat_Close(file);
    return now() - start - freeing;
}

int main(int argc, char **argv) {
    for (int left = argc > 1 ? atoi(argv[1]) : 0; left > 0; left--) {
        double seconds = 0;
        for (int n = 2; n < argc; n++) seconds += time_load(argv[n]);
        printf("%.9f\n", seconds);
    }
    return 0;
}
