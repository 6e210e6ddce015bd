// Reading the strings, times, tables and other objects of fixtures/objects.
#include <stdint.h>

#include "check.h"

static const matgpu_options TO_HOST = {.to = MATGPU_TO_HOST};

static void reads_a_tables_columns(matgpu_file *file) {
    matgpu_value table, column;
    const char *text;
    size_t count;
    OK(matgpu_load(file, "T", &TO_HOST, &table));
    CHECK(table.kind == MATGPU_TABLE && table.shape[0] == 4 && table.field_count == 8);
    OK(matgpu_field_name(&table, 1, &text));
    CHECK(!strcmp(text, "name"));
    OK(matgpu_row_name(&table, 3, &text));
    CHECK(!strcmp(text, "@z"));
    REFUSED(matgpu_row_name(&table, 4, &text), MATGPU_INVALID_ARGUMENT, "row");

    OK(matgpu_field(&table, 0, "speed", &column));
    CHECK(column.kind == MATGPU_ARRAY && ((double *)column.data)[1] == -2);
    REFUSED(matgpu_time_zone(&column, &text), MATGPU_INVALID_ARGUMENT, "not a datetime");

    OK(matgpu_child(&table, 1, &column));
    OK(matgpu_text(&column, 0, &text));
    CHECK(column.kind == MATGPU_STRING && !strcmp(text, "ann"));
    OK(matgpu_text(&column, 1, &text));
    CHECK(!text);
    REFUSED(matgpu_text(&column, 4, &text), MATGPU_INVALID_ARGUMENT, "element");

    OK(matgpu_field(&table, 0, "kind", &column));
    OK(matgpu_category_count(&column, &count));
    OK(matgpu_category(&column, ((int32_t *)column.data)[0], &text));
    CHECK(column.kind == MATGPU_CATEGORICAL && count == 2 && !strcmp(text, "high"));
    CHECK(column.type == MATGPU_INT32 && ((int32_t *)column.data)[1] == -1);

    OK(matgpu_field(&table, 0, "when", &column));
    OK(matgpu_time_zone(&column, &text));
    const int64_t *microseconds = column.data;
    CHECK(column.kind == MATGPU_DATETIME && column.size_bytes == 32 && !strcmp(text, "Europe/London"));
    CHECK(microseconds[0] == 1711800000000000 && microseconds[2] == INT64_MIN);
    matgpu_free(&table);
}

static void walks_objects_and_maps(matgpu_file *file) {
    matgpu_value net, layers, layer, map, value;
    const char *text;
    OK(matgpu_load(file, "net", &TO_HOST, &net));
    OK(matgpu_field(&net, 0, "Layers", &layers));
    CHECK(layers.kind == MATGPU_OBJECT_ARRAY && layers.child_count == 3 && layers.field_count == 0);
    OK(matgpu_child(&layers, 1, &layer));
    OK(matgpu_field(&layer, 0, "Weights", &value));
    CHECK(layer.kind == MATGPU_OBJECT && !strcmp(layer.class_name, "nn.Dense"));
    CHECK(((float *)value.data)[29] == 30);
    matgpu_free(&net);

    OK(matgpu_load(file, "map", &TO_HOST, &map));
    OK(matgpu_field(&map, 0, "b c", &value));
    OK(matgpu_text(&value, 0, &text));
    CHECK(map.kind == MATGPU_MAP && !strcmp(text, "two"));
    matgpu_free(&map);
}

static void describes_objects(matgpu_file *file) {
    matgpu_info info;
    OK(matgpu_describe(file, "rate", 1, &info));
    CHECK(info.kind == MATGPU_TABLE && !strcmp(info.class_name, "timetable") && info.child_count == 2);
    CHECK(info.children[0].kind == MATGPU_DURATION && !strcmp(info.children[0].path, "rate.Time"));
    matgpu_info_free(&info);
}

int main(void) {
    matgpu_file *file = fixture("fixtures/objects/v7.mat");
    RUN(reads_a_tables_columns(file));
    RUN(walks_objects_and_maps(file));
    RUN(describes_objects(file));
    matgpu_close(file);
    return summary();
}
