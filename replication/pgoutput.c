/* PostgreSQL's own plugin, protocol version 1: values as text, and whole transactions only. */
#include "replication/cursor.h"
#include "replication/logged_table.h"
#include "replication/quote.h"

struct pgoutput {
    struct decoder decoder;
    const struct decoder_plan *plan;
    GHashTable *indexes;   /* from the OID of a table or partition to 1 + its index in the plan */
    GHashTable *relations; /* from an OID to the logged_table of its last Relation message */
    struct logical_message message;
    struct slice row[MOST_COLUMNS];
};

/* -1 for a table that the plan does not have. */
static int index_of(const struct pgoutput *self, uint32_t oid)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(self->indexes, GUINT_TO_POINTER(oid))) - 1;
}

static bool is_wanted(const struct pgoutput *self, uint32_t oid)
{
    return self->plan->pattern_count > 0 || index_of(self, oid) >= 0;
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

static char *read_name(const struct pgoutput *self, struct cursor *cursor)
{
    return charset_decode_name(self->plan->charset, cursor_string(cursor));
}

static void read_relation(struct pgoutput *self, struct cursor *cursor)
{
    uint32_t oid = (uint32_t)cursor_number(cursor, 4);
    if (!is_wanted(self, oid))
        return;
    char *schema = read_name(self, cursor);
    char *name = read_name(self, cursor);
    cursor_bytes(cursor, 1); /* replica identity */
    size_t count = cursor_number(cursor, 2);
    if (count > MOST_COLUMNS) {
        cursor->failed = true;
        count = 0;
    }
    char **columns = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        cursor_bytes(cursor, 1); /* flags */
        columns[i] = read_name(self, cursor);
        cursor_bytes(cursor, 4 + 4); /* type and modifier */
    }
    struct logged_table *logged =
        logged_table_new(self->plan, index_of(self, oid), schema, name, columns);
    logged->oid = oid;
    g_hash_table_insert(self->relations, GUINT_TO_POINTER(oid), logged);
}

static struct change read_insert(struct pgoutput *self, struct cursor *cursor)
{
    uint32_t oid = (uint32_t)cursor_number(cursor, 4);
    const struct logged_table *relation =
        g_hash_table_lookup(self->relations, GUINT_TO_POINTER(oid));
    if (!relation)
        return (struct change){is_wanted(self, oid) ? CHANGE_MALFORMED : CHANGE_NONE};
    if (cursor_number(cursor, 1) != 'N' || cursor_number(cursor, 2) != relation->column_count)
        return (struct change){CHANGE_MALFORMED};

    struct change change = logged_table_insert(relation, self->row);
    for (size_t i = 0; change.row && i < relation->column_count; i++) {
        uint64_t kind = cursor_number(cursor, 1);
        if (kind == 'n')
            continue;
        if (kind != 't')
            return (struct change){CHANGE_MALFORMED};
        struct slice value = cursor_bytes(cursor, cursor_number(cursor, 4));
        if (relation->places[i] >= 0)
            self->row[relation->places[i]] = value;
    }
    return change;
}

static struct change read_message(struct pgoutput *self, struct cursor *cursor)
{
    self->message.is_transactional = cursor_number(cursor, 1) & 1;
    lsn_t lsn = cursor_number(cursor, 8);
    self->message.prefix = cursor_string(cursor);
    self->message.content = cursor_bytes(cursor, cursor_number(cursor, 4));
    return (struct change){CHANGE_MESSAGE, .lsn = lsn, .message = &self->message};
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
    case 'M':
        if (self->plan->has_messages)
            change = read_message(self, &cursor);
        break;
    case 'U': /* update, delete, truncate, origin and type */
    case 'D':
    case 'T':
    case 'O':
    case 'Y':
        break;
    default:
        cursor.failed = true;
    }
    return cursor.failed ? (struct change){CHANGE_MALFORMED} : change;
}

static void release(struct decoder *decoder)
{
    struct pgoutput *self = (struct pgoutput *)decoder;
    g_hash_table_unref(self->indexes);
    g_hash_table_unref(self->relations);
    g_strfreev(decoder->options);
    g_free(self);
}

struct decoder *pgoutput_new(const struct decoder_plan *plan)
{
    g_autofree char *publication = charset_encode(plan->charset, plan->publication);
    g_autofree char *identifier = quote_with("\"", publication);
    char *options[] = {"proto_version",
                       "1",
                       "publication_names",
                       identifier,
                       plan->has_messages ? "messages" : NULL,
                       "true",
                       NULL};
    struct pgoutput *self = g_new(struct pgoutput, 1);
    self->decoder = (struct decoder){decode, release, g_strdupv(options)};
    self->plan = plan;
    self->indexes = g_hash_table_new(NULL, NULL);
    self->relations = g_hash_table_new_full(NULL, NULL, NULL, logged_table_free);
    for (size_t index = 0; index < plan->table_count; index++) {
        for (size_t i = 0; i < plan->tables[index].oid_count; i++)
            g_hash_table_insert(self->indexes, GUINT_TO_POINTER(plan->tables[index].oids[i]),
                                GINT_TO_POINTER((int)index + 1));
    }
    return &self->decoder;
}
