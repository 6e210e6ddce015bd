// What the C, C++ and CUDA tests share. They run from the folder that holds fixtures/.
//
// In the classes_*.mat files, `cube` is 3x5x7 doubles, `large` is 131x67 int32s and `sparse` is 7x5.
#include <matgpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The element with this column-major index.
static inline double cube_at(size_t n) { return (n + 1) / 8.0; }
static inline int large_at(size_t n) { return (n + 1) % 1009; }
static inline double sparse_at(size_t n) { return (n + 1) % 3 || n / 7 == 2 ? 0 : n + 1; }

static int passed, failed;
static int test_is_sound;

// Ends the test at its first fault.
#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            printf("%s:%d: not %s (last error: %s)\n", __FILE__, __LINE__, #condition, matgpu_last_error()); \
            test_is_sound = 0; \
            return; \
        } \
    } while (0)

// For the calls of matgpu, CUDA and cuSPARSE, all of which give 0 on success.
#define OK(call) \
    do { \
        int code_ = (call); \
        if (code_) printf("status %d\n", code_); \
        CHECK(!code_ && #call); \
    } while (0)

#define REFUSED(call, status, words) CHECK((call) == (status) && strstr(matgpu_last_error(), words))

#define RUN(test) \
    do { \
        test_is_sound = 1; \
        test; \
        printf("%s ... %s\n", #test, test_is_sound ? "ok" : "FAILED"); \
        fflush(stdout); \
        ++*(test_is_sound ? &passed : &failed); \
    } while (0)

static inline int summary(void) {
    printf("%d passed, %d failed\n", passed, failed);
    return failed > 0;
}

static inline matgpu_file *fixture(const char *path) {
    matgpu_file *file;
    if (matgpu_open(path, &file) == MATGPU_OK) return file;
    printf("%s\n", matgpu_last_error());
    exit(1);
}
