#include "db/array.h"

struct array_header {
    guint32 dimensions, has_nulls, type, length, first_index;
};

void array_start(GString *array, Oid type)
{
    struct array_header header = {GUINT32_TO_BE(1), 0, GUINT32_TO_BE(type), 0, GUINT32_TO_BE(1)};
    g_string_append_len(g_string_truncate(array, 0), (const char *)&header, sizeof header);
}

GString *array_new(Oid type)
{
    GString *array = g_string_new(NULL);
    array_start(array, type);
    return array;
}

void array_add(GString *array, struct slice element)
{
    struct array_header *header = (struct array_header *)array->str;
    guint32 length = GUINT32_FROM_BE(header->length) + 1;
    header->length = GUINT32_TO_BE(length);
    guint32 size = GUINT32_TO_BE(element.data ? (guint32)element.size : G_MAXUINT32);
    g_string_append_len(array, (const char *)&size, sizeof size);
    if (element.data)
        g_string_append_len(array, element.data, (gssize)element.size);
}

void array_add_uuid(GString *array, const uuid_t uuid)
{
    array_add(array, (struct slice){(const char *)uuid, sizeof(uuid_t)});
}

void array_add_number(GString *array, int64_t number)
{
    guint64 bytes = GUINT64_TO_BE((guint64)number);
    array_add(array, (struct slice){(const char *)&bytes, sizeof bytes});
}

void array_add_optional(GString *array, int64_t number)
{
    if (number < 0)
        array_add(array, (struct slice){0});
    else
        array_add_number(array, number);
}

PGresult *array_query(struct db *db, const char *sql, GString *const *arrays, int count,
                      struct error *err)
{
    g_autofree const char **values = g_new(const char *, count);
    g_autofree int *lengths = g_new(int, count);
    g_autofree int *binary = g_new(int, count);
    for (int i = 0; i < count; i++) {
        values[i] = arrays[i]->str;
        lengths[i] = (int)arrays[i]->len;
        binary[i] = 1;
    }
    return db_run(db, &(struct db_statement){sql, count, values, lengths, binary}, err);
}
