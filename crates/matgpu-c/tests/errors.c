// Bad arguments and bad files give a status and a message.
#include <stdint.h>

#include "check.h"

#define INVALID(call, words) REFUSED(call, MATGPU_INVALID_ARGUMENT, words)
#define WITH(...) (&(matgpu_options){__VA_ARGS__})

static matgpu_file *file;
static matgpu_value records, cube, out;
static const char *text;

static void null_pointers(void) {
    matgpu_file *other;
    matgpu_info info;
    matgpu_texture texture;
    size_t count;
    INVALID(matgpu_open(NULL, &other), "filename is null");
    INVALID(matgpu_open("fixtures/example.mat", NULL), "null");
    INVALID(matgpu_open_bytes(NULL, 200, &other), "null");
    INVALID(matgpu_variable_count(NULL, &count), "file is null");
    INVALID(matgpu_variable_name(file, 0, NULL), "null");
    INVALID(matgpu_describe(file, NULL, 0, &info), "path is null");
    INVALID(matgpu_load(NULL, "cube", NULL, &out), "null");
    INVALID(matgpu_load(file, "cube", NULL, NULL), "null");
    INVALID(matgpu_load_many(file, NULL, 1, NULL, &out), "null");
    INVALID(matgpu_load_many(file, (const char *[]){"cube", NULL}, 2, NULL, &out), "null");
    INVALID(matgpu_load_into(file, "cube", NULL, NULL), "null");
    INVALID(matgpu_child(NULL, 0, &out), "null");
    INVALID(matgpu_field(&records, 0, NULL, &out), "null");
    INVALID(matgpu_field_name(NULL, 0, &text), "null");
    INVALID(matgpu_text(NULL, 0, &text), "null");
    INVALID(matgpu_upload(NULL, NULL, NULL, &out), "null");
    INVALID(matgpu_upload_into(&cube, NULL, NULL, NULL), "null");
    INVALID(matgpu_wait(NULL), "null");
    INVALID(matgpu_stream_wait(NULL, NULL), "null");
    INVALID(matgpu_download(&cube, MATGPU_COLUMN_MAJOR, NULL, 840), "null");
    INVALID(matgpu_texture_create(NULL, NULL, &texture), "null");
    INVALID(matgpu_load_texture(file, NULL, NULL, NULL, &texture), "null");
    INVALID(matgpu_texture_update(NULL, &cube, NULL), "null");
    matgpu_close(NULL);
    matgpu_free(NULL);
    matgpu_info_free(NULL);
    matgpu_texture_free(NULL);
}

static void a_failure_zeroes_the_result(void) {
    memset(&out, 0xA5, sizeof out);
    REFUSED(matgpu_load(file, "cubes", NULL, &out), MATGPU_NOT_FOUND, "are cube");
    CHECK(!out.data && !out.rank);
    INVALID(matgpu_child(&out, 0, &out), "never loaded");
    matgpu_free(&out);
}

static void indices_and_kinds(void) {
    INVALID(matgpu_variable_name(file, 1000, &text), "1000");
    INVALID(matgpu_child(&records, 12, &out), "there are 12");
    INVALID(matgpu_child(&cube, 0, &out), "there are 0");
    INVALID(matgpu_field(&records, 6, "x", &out), "there are 6");
    INVALID(matgpu_field(&records, SIZE_MAX / 2 + 1, "x", &out), "there are 6");
    INVALID(matgpu_field(&cube, 0, "x", &out), "not a struct");
    REFUSED(matgpu_field(&records, 0, "y", &out), MATGPU_NOT_FOUND, "x, name");
    INVALID(matgpu_field_name(&records, 2, &text), "there are 2");
    INVALID(matgpu_text(&cube, 0, &text), "not text");
    OK(matgpu_child(&records, 1, &out));
    INVALID(matgpu_text(&out, 1, &text), "there are 1");
    INVALID(matgpu_wait(&cube), "not on a device");
    INVALID(matgpu_upload(&records, NULL, NULL, &out), "not a numeric");
    INVALID(matgpu_load(file, "cube(4,:,:)", NULL, &out), "4");
    INVALID(matgpu_load(file, "\xff", NULL, &out), "UTF-8");
    INVALID(matgpu_load_many(file, &text, SIZE_MAX, NULL, &out), "long");
}

static void options_out_of_range(void) {
    INVALID(matgpu_load(file, "cube", WITH(.to = 3), &out), "3 is not a value for to");
    INVALID(matgpu_load(file, "cube", WITH(.layout = -1), &out), "layout");
    INVALID(matgpu_load(file, "cube", WITH(.order = 2), &out), "order");
    INVALID(matgpu_load(file, "cube", WITH(.cast = 14), &out), "cast");
    INVALID(matgpu_load(file, "cube", WITH(.pin = 4), &out), "pin");
    INVALID(matgpu_load(file, "cube", WITH(.inflate = 3), &out), "inflate");
    INVALID(matgpu_load(file, "cube", WITH(.threads = -2), &out), "threads");
    INVALID(matgpu_load(file, "cube", WITH(.device = -1), &out), "device");
    INVALID(matgpu_load(file, "cube", WITH(.index_type = MATGPU_UINT8), &out), "uint8");
    INVALID(matgpu_load(file, "cube", WITH(.layout = MATGPU_LAYOUT_PADDED), &out), "padding");
    INVALID(matgpu_load(file, "cube", WITH(.padding = 128), &out), "padding");
    INVALID(matgpu_load_many(file, NULL, 0, WITH(.cast = MATGPU_FLOAT32), &out), "needs paths");
    REFUSED(matgpu_load(file, "large", WITH(.memory_limit = 1000), &out), MATGPU_OUT_OF_MEMORY, "limit");
    CHECK(matgpu_load(file, "cube", WITH(.to = MATGPU_TO_DEVICE, .device = 4096), &out) == MATGPU_NO_DEVICE);
    CHECK(matgpu_prepare_device(4096) == MATGPU_NO_DEVICE);
}

static void buffers_that_do_not_fit(void) {
    double *numbers = malloc(104 * sizeof(double));
    const size_t shape[] = {5, 3}, overlapping[] = {8, 16};
    matgpu_buffer buffer = {.data = numbers, .size_bytes = 832, .type = MATGPU_FLOAT64};
    INVALID(matgpu_load_into(file, "cube", NULL, &buffer), "needs 840 bytes");
    INVALID(matgpu_download(&cube, MATGPU_COLUMN_MAJOR, numbers, 832), "840");
    INVALID(matgpu_load_into(file, "single", NULL, &buffer), "float32");
    INVALID(matgpu_load_into(file, "double", WITH(.layout = MATGPU_LAYOUT_PITCHED), &buffer), "strides");
    buffer.rank = 2;
    INVALID(matgpu_load_into(file, "double", NULL, &buffer), "shape is null");
    buffer.shape = shape;
    INVALID(matgpu_load_into(file, "double", NULL, &buffer), "5x3");
    buffer.strides = overlapping;
    INVALID(matgpu_load_into(file, "double", NULL, &buffer), "overlap");
    buffer.type = MATGPU_NO_TYPE;
    INVALID(matgpu_load_into(file, "double", NULL, &buffer), "type");
    free(numbers);
}

static void bad_files(void) {
    matgpu_file *bad = file;
    REFUSED(matgpu_open("fixtures/\x1b[2Jabsent.mat", &bad), MATGPU_IO_ERROR, "absent.mat");
    CHECK(!bad && !strchr(matgpu_last_error(), '\x1b'));
    REFUSED(matgpu_open("fixtures/not-mat/octave_text.mat", &bad), MATGPU_NOT_MAT, "Octave");
    bad = fixture("fixtures/bad/fletcher32.mat");
    REFUSED(matgpu_load(bad, "bad", NULL, &out), MATGPU_CORRUPT, "checksum");
    OK(matgpu_load(bad, "good", NULL, &out));
    matgpu_free(&out);
    matgpu_close(bad);
}

int main(void) {
    file = fixture("fixtures/classes_v7.mat");
    if (matgpu_load(file, "records", NULL, &records) || matgpu_load(file, "cube", NULL, &cube)) return 1;
    RUN(null_pointers());
    RUN(a_failure_zeroes_the_result());
    RUN(indices_and_kinds());
    RUN(options_out_of_range());
    RUN(buffers_that_do_not_fit());
    RUN(bad_files());
    matgpu_free(&records);
    matgpu_free(&cube);
    matgpu_close(file);
    return summary();
}
