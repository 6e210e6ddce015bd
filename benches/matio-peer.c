/* Reads every variable of the given files with libmatio, and prints the seconds that it took. */
#include <matio.h>
#include <stdio.h>

#include "clock.h"

/* The variables are never freed: like matgpu's, the time ends when all the data is ready. */
static int load(const char *path) {
    mat_t *file = Mat_Open(path, MAT_ACC_RDONLY);
    if (!file) return 0;
    int loaded = 0;
    for (matvar_t *variable; (variable = Mat_VarReadNext(file));) {
        loaded = variable->data != NULL;
        if (!loaded) break;
    }
    Mat_Close(file);
    return loaded;
}

int main(int argc, char **argv) {
    double start = now();
    for (int i = 1; i < argc; i++) {
        if (!load(argv[i])) {
            fprintf(stderr, "libmatio cannot read %s\n", argv[i]);
            return 1;
        }
    }
    printf("%.9f\n", now() - start);
    return 0;
}
