#include "pipeline/parcel.h"

struct parcel *parcel_new(const struct slice *row, int column_count)
{
    size_t bytes = 0;
    for (int i = 0; i < column_count; i++)
        bytes += row[i].size + 1;
    struct parcel *parcel = g_malloc(sizeof *parcel + (size_t)column_count * sizeof *row + bytes);
    *parcel = (struct parcel){.bytes = bytes};
    /* Each value ends in a NUL, so that it can be a statement's parameter. */
    char *next = (char *)(parcel->row + column_count);
    for (int i = 0; i < column_count; i++) {
        parcel->row[i] = (struct slice){row[i].data ? next : NULL, row[i].size};
        if (row[i].data) {
            next = mempcpy(next, row[i].data, row[i].size);
            *next++ = '\0';
        }
    }
    return parcel;
}

void parcel_free(void *pointer)
{
    struct parcel *parcel = pointer;
    g_free(parcel->refusal);
    g_free(parcel->topic);
    g_free(parcel);
}
