#include "outbox/outboxes.h"

#include "base/text.h"
#include "outbox/encoder.h"
#include "outbox/matching.h"
#include "outbox/messages.h"
#include "outbox/shape.h"

static void left_out_free(void *pointer)
{
    struct left_out *table = pointer;
    g_free(table->name);
    g_free(table->text);
    g_free(table->hint);
    g_free(table);
}

static void leave_out(struct outboxes *outboxes, const struct match *match,
                      enum left_out_reason reason, const struct error *why)
{
    struct left_out *table = g_new(struct left_out, 1);
    *table = (struct left_out){g_strdup(match->name), match->oid, reason, g_strdup(why->text),
                               g_strdup(why->hint)};
    g_ptr_array_add(outboxes->left_out, table);
}

static bool add_outbox(struct outboxes *outboxes, struct outbox *outbox, struct error *err)
{
    outbox->index = outboxes->count;
    outboxes->items[outboxes->count++] = outbox;
    g_hash_table_insert(outboxes->by_name, (void *)outbox->name, outbox);
    g_hash_table_insert(outboxes->by_oid, &outbox->table->oid, outbox);
    const struct outbox *twin = outboxes_by_source(outboxes, outbox->source);
    g_hash_table_insert(outboxes->by_source, outbox->source, outbox);
    if (!twin)
        return true;
    error_set(err, ERROR_CONFIG, "relay.source gives %s and %s the same source, \"%s\"", twin->name,
              outbox->name, outbox->source);
    return FAIL_HINT(err, "use both {schema} and {table} in it, or neither");
}

/* Takes over `table`. A glob may match tables that are no outboxes, and those stop nothing. */
static bool add_table(struct outboxes *outboxes, struct shaping *shaping, const struct match *match,
                      struct table *table, struct error *err)
{
    GUARD(outbox_free) struct outbox *outbox = shape_table(shaping, table, err);
    if (match->is_named)
        return outbox && add_outbox(outboxes, g_steal_pointer(&outbox), err);
    GUARD(encoder_free) struct encoder *encoder = outbox ? encoder_new(outbox, err) : NULL;
    if (encoder)
        return add_outbox(outboxes, g_steal_pointer(&outbox), err);
    if (err->kind != ERROR_CONFIG)
        return false;
    error_prefix(err, "table %s is left out", match->name);
    leave_out(outboxes, match, LEFT_OUT_UNFIT, err);
    return true;
}

/* Returns the OIDs of the others, as a SQL array. */
static char *leave_out_unusable(struct outboxes *outboxes, const struct matching *matching)
{
    GString *oids = g_string_new("{0");
    for (guint i = 0; i < matching->matches->len; i++) {
        const struct match *match = matching->matches->pdata[i];
        struct error why;
        if (!match->oid) {
            error_set(&why, ERROR_CONFIG, "table %s does not exist", match->name);
            error_hint(&why, "create it, or take it out of outbox.table");
            leave_out(outboxes, match, LEFT_OUT_MISSING, &why);
        } else if (match->untrusted_owner) {
            error_set(&why, ERROR_CONFIG, "table %s is left out: its owner, %s, is not trusted",
                      match->name, match->untrusted_owner);
            error_hint(&why,
                       "marking a row runs its table's triggers; if you trust %s, add it to "
                       "outbox.owners",
                       match->untrusted_owner);
            leave_out(outboxes, match, LEFT_OUT_UNTRUSTED, &why);
        } else {
            g_string_append_printf(oids, ",%u", match->oid);
        }
    }
    return g_string_free(g_string_append_c(oids, '}'), FALSE);
}

static GPtrArray *load_tables(struct outboxes *outboxes, struct db *db,
                              const struct matching *matching, struct error *err)
{
    if (outboxes->is_many) {
        g_autofree char *oids = leave_out_unusable(outboxes, matching);
        return table_load_many(db, oids, err);
    }
    const struct match *only = matching->matches->pdata[0];
    struct table *table = table_load(db, only->name, err);
    if (!table)
        return NULL;
    GPtrArray *tables = g_ptr_array_new_with_free_func((GDestroyNotify)table_free);
    g_ptr_array_add(tables, table);
    return tables;
}

struct outboxes *outboxes_load(struct db *db, const struct config *config, struct error *err)
{
    GUARD(matching_free) struct matching *matching = matching_find(db, config, err);
    if (!matching)
        return NULL;
    GUARD(outboxes_free) struct outboxes *outboxes = g_new(struct outboxes, 1);
    *outboxes = (struct outboxes){
        .config = config,
        .is_many = matching->is_many,
        .items = g_new(struct outbox *, matching->matches->len),
        .left_out = g_ptr_array_new_with_free_func(left_out_free),
        .fingerprint = matching_fingerprint(matching),
        .by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .by_oid = g_hash_table_new(g_int_hash, g_int_equal),
        .by_source = g_hash_table_new(g_str_hash, g_str_equal),
    };
    g_autoptr(GPtrArray) tables = load_tables(outboxes, db, matching, err);
    if (!tables)
        return NULL;
    struct shaping shaping = {db, config};
    if (matching->is_many)
        shaping.plain_source_table = matching->recorded ? matching->recorded : "";
    bool ok = true;
    for (guint i = 0; ok && i < tables->len; i++) {
        /* A table that was renamed a moment ago has no match, and waits for the next load. */
        const struct table *table = tables->pdata[i];
        const struct match *match = g_hash_table_lookup(matching->by_name, table->sql_name);
        if (match)
            ok = add_table(outboxes, &shaping, match, g_steal_pointer(&tables->pdata[i]), err);
    }
    shaping_clear(&shaping);
    if (ok && !outboxes->is_many && outboxes->count == 0)
        ok = FAIL(err, ERROR_TRANSIENT, "table %s is being renamed", config->outbox.table);
    return ok && messages_add(outboxes, db->database, err) ? g_steal_pointer(&outboxes) : NULL;
}

void outboxes_free(struct outboxes *outboxes)
{
    g_hash_table_unref(outboxes->by_name);
    g_hash_table_unref(outboxes->by_oid);
    g_hash_table_unref(outboxes->by_source);
    for (size_t i = 0; i < outboxes->count; i++)
        outbox_free(outboxes->items[i]);
    for (int kind = 0; kind < MESSAGE_KINDS; kind++)
        g_clear_pointer(&outboxes->messages[kind], messages_free);
    g_free(outboxes->items);
    g_ptr_array_unref(outboxes->left_out);
    g_free(outboxes->fingerprint);
    g_free(outboxes);
}

void outboxes_leave_out(struct outboxes *outboxes, const struct outbox *outbox,
                        const struct error *why)
{
    struct outbox *leaving = outboxes->items[outbox->index];
    struct match match = {(char *)leaving->name, leaving->table->oid};
    leave_out(outboxes, &match, LEFT_OUT_UNFIT, why);
    g_hash_table_remove(outboxes->by_name, leaving->name);
    g_hash_table_remove(outboxes->by_oid, &leaving->table->oid);
    g_hash_table_remove(outboxes->by_source, leaving->source);
    outboxes->count--;
    for (size_t i = leaving->index; i < outboxes->count; i++) {
        outboxes->items[i] = outboxes->items[i + 1];
        outboxes->items[i]->index = i;
    }
    for (int kind = 0; kind < MESSAGE_KINDS && outboxes->messages[kind]; kind++)
        outboxes->messages[kind]->index--;
    outbox_free(leaving);
}

char *outboxes_fingerprint(struct db *db, const struct config *config, struct error *err)
{
    GUARD(matching_free) struct matching *matching = matching_find(db, config, err);
    return matching ? matching_fingerprint(matching) : NULL;
}

bool outboxes_change_rows(const struct outboxes *outboxes)
{
    for (size_t i = 0; i < outboxes->count; i++) {
        if (outboxes->items[i]->after_publish != AFTER_KEEP)
            return true;
    }
    return false;
}

const struct outbox *outboxes_by_name(const struct outboxes *outboxes, const char *name)
{
    return g_hash_table_lookup(outboxes->by_name, name);
}

const struct outbox *outboxes_by_oid(const struct outboxes *outboxes, Oid oid)
{
    return g_hash_table_lookup(outboxes->by_oid, &oid);
}

const struct outbox *outboxes_by_source(const struct outboxes *outboxes, const char *source)
{
    return g_hash_table_lookup(outboxes->by_source, source);
}

const struct outbox *outboxes_pick(const struct outboxes *outboxes, const char *flag,
                                   const char *name, struct error *err)
{
    if (!name && outboxes->count == 1)
        return outboxes->items[0];
    if (!name) {
        error_set(err, ERROR_CONFIG, "outbox.table stands for %zu tables", outboxes->count);
        error_hint(err, "choose one with %s", flag);
        return NULL;
    }
    g_autoptr(GPtrArray) patterns = patterns_parse(name, err);
    if (!patterns)
        return NULL;
    const struct pattern *pattern = patterns->pdata[0];
    const struct outbox *found = NULL;
    size_t found_count = 0;
    struct suggestion near = {.word = name};
    for (size_t i = 0; i < outboxes->count; i++) {
        const struct table *table = outboxes->items[i]->table;
        suggestion_offer(&near, table->sql_name);
        if (strcmp(pattern->table, table->name) == 0 &&
            (!pattern->schema || strcmp(pattern->schema, table->schema) == 0)) {
            found = outboxes->items[i];
            found_count++;
        }
    }
    if (found_count == 1 && patterns->len == 1)
        return found;
    error_set(err, ERROR_CONFIG, "%s: %s is not one table of outbox.table", flag, name);
    if (near.best)
        error_hint(err, "did you mean %s?", near.best);
    return NULL;
}

char **outboxes_named(struct db *db, const struct config *config, struct error *err)
{
    GUARD(matching_free) struct matching *matching = matching_find(db, config, err);
    if (!matching)
        return NULL;
    char **names = g_new0(char *, matching->matches->len + 1);
    for (guint i = 0, count = 0; i < matching->matches->len; i++) {
        const struct match *match = matching->matches->pdata[i];
        if (match->is_named)
            names[count++] = g_strdup(match->name);
    }
    return names;
}
