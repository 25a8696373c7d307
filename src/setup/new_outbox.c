#include "setup/new_outbox.h"

#include "base/text.h"
#include "db/sql.h"

/* The default is walpost.uuid_v7() written out, so that the table works without walpost's schema.
 */
#define ID_DEFINITION                                                                              \
    "uuid PRIMARY KEY DEFAULT (overlay(\n"                                                         \
    "                lpad(to_hex((date_part('epoch', clock_timestamp()) * 4096000)::bigint), 15, " \
    "'0')\n"                                                                                       \
    "                PLACING '7' FROM 13 FOR 0)\n"                                                 \
    "                || encode(substr(uuid_send(gen_random_uuid()), 9), 'hex'))::uuid"

/* The migration's table, but for its ids. */
static const char usual_columns[] = "\n            id " ID_DEFINITION ",\n"
                                    "            aggregatetype varchar(255),\n"
                                    "            aggregateid varchar(255),\n"
                                    "            type varchar(512) NOT NULL,\n"
                                    "            payload text NOT NULL,\n"
                                    "            destination varchar(255) NOT NULL,\n"
                                    "            is_published boolean NOT NULL DEFAULT false,\n"
                                    "            created_at timestamptz NOT NULL DEFAULT now()";

struct columns {
    GPtrArray *names;
    GString *sql;
    bool differ; /* from those of the migration's table */
};

static const char *const usual_names[] = {"id",           "aggregatetype", "aggregateid",
                                          "type",         "payload",       "destination",
                                          "is_published", "created_at",    NULL};

/* An option may give a name in double quotes. */
static char *bare_name(const char *name)
{
    size_t length = strlen(name);
    if (length > 2 && name[0] == '"' && name[length - 1] == '"')
        return g_strndup(name + 1, length - 2);
    return g_strdup(name);
}

static gboolean same_name(const void *a, const void *b)
{
    return g_ascii_strcasecmp(a, b) == 0;
}

/* Does nothing for a NULL name, or for one that the table has already. */
static void add(struct columns *columns, const char *name, const char *definition)
{
    g_autofree char *bare = name ? bare_name(name) : NULL;
    if (!bare || g_ptr_array_find_with_equal_func(columns->names, bare, same_name, NULL))
        return;
    g_autofree char *quoted = sql_identifier(bare);
    g_string_append_printf(columns->sql, "%s\n            %s %s", columns->sql->len ? "," : "",
                           quoted, definition);
    columns->differ |= !g_strv_contains(usual_names, bare);
    g_ptr_array_add(columns->names, g_steal_pointer(&bare));
}

/* A name that is close to a usual one is more likely a slip, which loading the table reports. */
static void add_unless_slip(struct columns *columns, const char *name)
{
    struct suggestion near = {.word = name};
    for (const char *const *usual = usual_names; *usual; usual++)
        suggestion_offer(&near, *usual);
    if (!near.best && !g_str_equal(name, "schema") && !g_str_equal(name, "table"))
        add(columns, name, "text");
}

static void add_template_columns(struct columns *columns, const char *template)
{
    g_autoptr(GRegex) field = g_regex_new("\\{(\\w+)[}.|]", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_regex_match(field, template ? template : "", 0, &match);
    for (; g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1);
        add_unless_slip(columns, name);
    }
}

static void add_other_columns(struct columns *columns, const struct outbox_config *outbox)
{
    if (outbox->headers_column) {
        g_autofree char *name =
            g_strndup(outbox->headers_column, strcspn(outbox->headers_column, "."));
        add(columns, name, "jsonb");
    }
    for (char **header = outbox->headers; *header; header++) {
        g_autofree char *name = g_strndup(*header, strcspn(*header, ":"));
        if (strchr(name, '{'))
            add_template_columns(columns, name);
        else
            add_unless_slip(columns, g_strstrip(name));
    }
    const char *templates[] = {outbox->topic, outbox->key, outbox->type, outbox->payload};
    for (size_t i = 0; i < G_N_ELEMENTS(templates); i++)
        add_template_columns(columns, templates[i]);
}

/* Adds the status column, and returns the condition for the index of pending rows, or NULL. */
static char *add_status(struct columns *columns, const struct outbox_config *outbox)
{
    const char *name = outbox->status_column ? outbox->status_column : outbox->sent_at_column;
    if (!name)
        return NULL;
    g_autofree char *bare = bare_name(name);
    g_autofree char *quoted = sql_identifier(bare);
    if (!outbox->status_column)
        return g_strdup_printf("%s IS NULL", quoted);
    if (same_name(outbox->status_sent, "true") && !outbox->status_failed &&
        outbox->status_pending) {
        add(columns, name, "boolean NOT NULL DEFAULT false");
        return g_strdup_printf("NOT %s", quoted);
    }
    columns->differ = true;
    if (same_name(outbox->status_sent, "now")) {
        add(columns, name, "timestamptz");
        return g_strdup_printf("%s IS NULL", quoted);
    }
    g_auto(GStrv) values =
        g_strsplit(outbox->status_pending ? outbox->status_pending : "NULL", ",", -1);
    g_autoptr(GString) pending = g_string_new(NULL);
    for (char **value = values; *value; value++) {
        bool is_null = g_str_equal(g_strstrip(*value), "NULL");
        g_autofree char *literal = sql_literal(is_null ? NULL : *value);
        g_autofree char *definition = g_strconcat("text DEFAULT ", literal, NULL);
        add(columns, name, definition);
        g_string_append_printf(pending, "%s%s %s %s", pending->len ? " OR " : "", quoted,
                               is_null ? "IS" : "=", literal);
    }
    return g_string_free(g_steal_pointer(&pending), FALSE);
}

static void add_times(struct columns *columns, const struct outbox_config *outbox)
{
    int64_t unit_us = outbox_config_unit_us(outbox);
    g_autofree char *epoch =
        unit_us ? g_strdup_printf("bigint NOT NULL DEFAULT extract(epoch FROM now()) * %s",
                                  number_text(G_USEC_PER_SEC / unit_us).text)
                : NULL;
    columns->differ |= epoch != NULL;
    add(columns, outbox->time_column, epoch ? epoch : "timestamptz NOT NULL DEFAULT now()");
    add(columns, outbox->sent_at_column, epoch ? "bigint" : "timestamptz");
    add(columns, outbox->due_column, epoch ? "bigint" : "timestamptz");
}

void new_outbox_append(GString *sql, const struct config *config, const char *table)
{
    const struct outbox_config *outbox = &config->outbox;
    /* The types of an id of several columns cannot be guessed. */
    if (strchr(outbox->id_column, ','))
        return;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) definitions = g_string_new(NULL);
    struct columns columns = {names, definitions};
    add(&columns, outbox->id_column, ID_DEFINITION);
    add(&columns, "aggregatetype", "varchar(255)");
    add(&columns, outbox->key_column, "varchar(255)");
    add(&columns, outbox->type_column, "varchar(512) NOT NULL");
    add(&columns, outbox->payload_column, "text NOT NULL");
    bool has_topic = config_is_set(config, "outbox", "topic");
    add(&columns, "destination", has_topic ? "varchar(255)" : "varchar(255) NOT NULL");
    if (outbox->layout == LAYOUT_APPEND) {
        /* A time for each row keeps their order where they are read from the table. */
        add(&columns, "created_at", "timestamptz NOT NULL DEFAULT clock_timestamp()");
        add(&columns, "xid", "bigint NOT NULL DEFAULT txid_current()");
    }
    g_autofree char *is_pending =
        outbox->layout == LAYOUT_APPEND ? NULL : add_status(&columns, outbox);
    add_times(&columns, outbox);
    add_other_columns(&columns, outbox);

    g_autofree char *literal = sql_literal(table);
    g_string_append_printf(sql,
                           "-- The outbox, with the columns that the configuration names.\n"
                           "DO $walpost$\nBEGIN\n    IF to_regclass(%s) IS NULL THEN\n"
                           "        CREATE TABLE %s (%s\n        )",
                           literal, table, columns.differ ? definitions->str : usual_columns);
    if (outbox->layout == LAYOUT_APPEND) {
        g_string_append_printf(sql,
                               " PARTITION BY RANGE (id);\n"
                               "        CREATE INDEX ON %s USING brin (xid, created_at)\n"
                               "            WITH (pages_per_range = 256, autosummarize)",
                               table);
    } else if (!columns.differ) {
        g_string_append_printf(
            sql, ";\n        CREATE INDEX ON %s (created_at) WHERE NOT is_published", table);
    } else if (is_pending) {
        g_autofree char *bare =
            bare_name(outbox->time_column ? outbox->time_column : outbox->id_column);
        g_autofree char *column = sql_identifier(bare);
        g_string_append_printf(sql, ";\n        CREATE INDEX ON %s (%s) WHERE %s", table, column,
                               is_pending);
    }
    g_string_append(sql, ";\n    END IF;\nEND\n$walpost$;\n\n");
    if (outbox->layout == LAYOUT_APPEND)
        g_string_append_printf(sql, "CALL walpost.append_set_up(%s);\n\n", literal);
}
