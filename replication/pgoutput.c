/* PostgreSQL's own plugin, protocol version 1: values as text, and whole transactions only. */
#include "replication/column_map.h"
#include "replication/cursor.h"
#include "replication/quote.h"

/* What the last Relation message said about the table or one of its partitions. */
struct relation {
    const char *lacking;
    size_t count;
    int places[];
};

struct pgoutput {
    struct decoder decoder;
    const struct decoder_table *table;
    struct relation **relations; /* one for each of table->oids, NULL until it is described */
    struct slice *row;
};

static struct relation **find_relation(struct pgoutput *self, uint64_t oid)
{
    for (size_t i = 0; i < self->table->oid_count; i++) {
        if (self->table->oids[i] == oid)
            return &self->relations[i];
    }
    return NULL;
}

static struct change read_begin(struct cursor *cursor)
{
    struct change change = {.kind = CHANGE_BEGIN, .lsn = cursor_number(cursor, 8)};
    change.commit_us = cursor_time(cursor);
    change.xid = (uint32_t)cursor_number(cursor, 4);
    return change;
}

static struct change read_commit(struct cursor *cursor)
{
    cursor_bytes(cursor, 1 + 8); /* flags, and where the record starts */
    return (struct change){.kind = CHANGE_COMMIT, .lsn = cursor_number(cursor, 8)};
}

static void read_relation(struct pgoutput *self, struct cursor *cursor)
{
    struct relation **relation = find_relation(self, cursor_number(cursor, 4));
    if (!relation)
        return;
    cursor_string(cursor);   /* schema */
    cursor_string(cursor);   /* name */
    cursor_bytes(cursor, 1); /* replica identity */
    size_t count = cursor_number(cursor, 2);
    g_autofree struct slice *names = g_new(struct slice, count);
    for (size_t i = 0; i < count; i++) {
        cursor_bytes(cursor, 1); /* flags */
        names[i] = cursor_string(cursor);
        cursor_bytes(cursor, 4 + 4); /* type and modifier */
    }
    *relation = g_realloc(*relation, sizeof **relation + count * sizeof(int));
    (*relation)->count = count;
    (*relation)->lacking = column_map(self->table, names, count, (*relation)->places);
}

static struct change read_insert(struct pgoutput *self, struct cursor *cursor)
{
    struct relation **found = find_relation(self, cursor_number(cursor, 4));
    if (!found)
        return (struct change){CHANGE_NONE};
    const struct relation *relation = *found;
    if (!relation || cursor_number(cursor, 1) != 'N' || cursor_number(cursor, 2) != relation->count)
        return (struct change){CHANGE_MALFORMED};
    if (relation->lacking)
        return (struct change){CHANGE_INCOMPLETE, .lacking = relation->lacking};

    memset(self->row, 0, self->table->column_count * sizeof *self->row);
    for (size_t i = 0; i < relation->count; i++) {
        uint64_t kind = cursor_number(cursor, 1);
        if (kind == 'n')
            continue;
        if (kind != 't')
            return (struct change){CHANGE_MALFORMED};
        struct slice value = cursor_bytes(cursor, cursor_number(cursor, 4));
        if (relation->places[i] >= 0)
            self->row[relation->places[i]] = value;
    }
    return (struct change){CHANGE_INSERT, .row = self->row};
}

static struct change decode(struct decoder *decoder, struct slice message)
{
    struct pgoutput *self = (struct pgoutput *)decoder;
    struct cursor cursor = {message};
    struct change change = {CHANGE_NONE};
    switch (cursor_number(&cursor, 1)) {
    case 'B':
        change = read_begin(&cursor);
        break;
    case 'C':
        change = read_commit(&cursor);
        break;
    case 'R':
        read_relation(self, &cursor);
        break;
    case 'I':
        change = read_insert(self, &cursor);
        break;
    case 'U': /* update, delete, truncate, origin, type and message */
    case 'D':
    case 'T':
    case 'O':
    case 'Y':
    case 'M':
        break;
    default:
        cursor.failed = true;
    }
    return cursor.failed ? (struct change){CHANGE_MALFORMED} : change;
}

static void release(struct decoder *decoder)
{
    struct pgoutput *self = (struct pgoutput *)decoder;
    for (size_t i = 0; i < self->table->oid_count; i++)
        g_free(self->relations[i]);
    g_free(self->relations);
    g_free(self->row);
    g_strfreev(decoder->options);
    g_free(self);
}

struct decoder *pgoutput_new(const struct decoder_table *table, const char *publication)
{
    g_autofree char *identifier = quote_with("\"", publication);
    char *options[] = {"proto_version", "1", "publication_names", identifier, NULL};
    struct pgoutput *self = g_new(struct pgoutput, 1);
    *self = (struct pgoutput){
        .decoder = {decode, release, g_strdupv(options)},
        .table = table,
        .relations = g_new0(struct relation *, table->oid_count),
        .row = g_new(struct slice, table->column_count),
    };
    return &self->decoder;
}
