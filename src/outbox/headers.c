#include "outbox/headers.h"

#include "format/pieces.h"
#include "format/plain.h"

/* A column, or a template where `column` is -1. */
struct source {
    int column;
    struct row_template *template;
    char *name;
};

struct headers {
    const struct outbox *outbox;
    bool needs_text;
    GArray *sources;

    struct source object; /* outbox.headers_column */
    GArray *gathered;     /* of struct header */
};

static void source_clear(void *pointer)
{
    struct source *source = pointer;
    g_clear_pointer(&source->template, row_template_free);
    g_free(source->name);
}

/* `text` is a column, a template, or a path without its braces. */
static bool open_source(struct source *source, const struct table *table, const char *text,
                        const char *option, struct error *err)
{
    source->column = -1;
    if (table_find_column(table, text) >= 0 || !strpbrk(text, "{.(")) {
        source->column = table_require_column(table, text, option, err);
        return source->column >= 0;
    }
    g_autofree char *braced = g_strdup_printf(strchr(text, '{') ? "%s" : "{%s}", text);
    source->template = row_template_new(table, braced, option, err);
    return source->template != NULL;
}

static bool add_source(struct headers *self, const char *entry, struct error *err)
{
    const struct table *table = self->outbox->table;
    const char *last_brace = *entry == '{' ? strrchr(entry, '}') : NULL;
    const char *colon = strchrnul(last_brace ? last_brace : entry, ':');
    g_autofree char *text = g_strstrip(g_strndup(entry, (size_t)(colon - entry)));
    g_array_set_size(self->sources, self->sources->len + 1);
    struct source *source = &g_array_index(self->sources, struct source, self->sources->len - 1);
    if (!open_source(source, table, text, "outbox.headers", err))
        return false;
    if (*colon)
        source->name = g_strchug(g_strdup(colon + 1));
    else
        source->name = g_strdup(source->template ? "" : table->columns[source->column].name);
    if (*source->name && !plain_owns_header(slice_of(source->name)))
        return true;
    error_set(err, ERROR_CONFIG, "outbox.headers: a header cannot be named \"%s\"", source->name);
    return FAIL_HINT(err, "walpost sets id, type, source and lsn; write %s:another_name", text);
}

static bool has_open_brace(const char *text)
{
    const char *open = strrchr(text, '{');
    return open && !strchr(open, '}');
}

/* The list was split at every comma, also at one inside a template's braces. */
static bool add_sources(struct headers *self, char *const *entries, struct error *err)
{
    for (; *entries; entries++) {
        g_autoptr(GString) entry = g_string_new(*entries);
        while (entries[1] && entry->str[0] == '{' &&
               (has_open_brace(entry->str) || !strstr(entry->str, "}:")))
            g_string_append_printf(entry, ",%s", *++entries);
        if (!add_source(self, entry->str, err))
            return false;
    }
    return true;
}

struct headers *headers_new(const struct outbox *outbox, struct error *err)
{
    const struct outbox_config *config = &outbox->config->outbox;
    GUARD(headers_free) struct headers *self = g_new(struct headers, 1);
    *self = (struct headers){
        .outbox = outbox,
        .needs_text = format_get(outbox->config->relay.format)->needs_text_headers,
        .sources = g_array_new(FALSE, TRUE, sizeof(struct source)),

        .gathered = g_array_new(FALSE, FALSE, sizeof(struct header)),
    };
    g_array_set_clear_func(self->sources, source_clear);
    if (!add_sources(self, config->headers, err))
        return NULL;
    if (config->headers_column && !open_source(&self->object, outbox->table, config->headers_column,
                                               "outbox.headers_column", err))
        return NULL;
    return g_steal_pointer(&self);
}

void headers_free(struct headers *self)
{
    g_array_unref(self->sources);
    source_clear(&self->object);
    g_array_unref(self->gathered);
    g_free(self);
}

static bool read_source(const struct headers *self, const struct source *source,
                        const struct row_view *view, struct slice *value, struct error *err)
{
    if (source->template)
        return row_template_render(source->template, view, RENDER_VALUE, value, err);
    *value = view->row[source->column];
    Oid type = outbox_column(self->outbox, source->column)->type;
    if (value->data && type == TYPE_BOOL)
        *value = slice_of(slice_is(*value, "t") ? "true" : "false");
    if (type == TYPE_BYTEA && (!self->needs_text || source == &self->object))
        *value = bytea_bytes(*value, view->arena);
    return true;
}

static bool add_members(struct headers *self, const struct row_view *view, struct event *event,
                        struct error *err)
{
    struct slice object;
    if (!read_source(self, &self->object, view, &object, err))
        return false;
    if (object.data && !json_read(object, &object, err))
        return FAIL_PREFIX(err, "the headers column");
    enum json_type type = json_type_of(object);
    /* PHP writes an empty object as an empty array. */
    if (type == JSON_NULL || (type == JSON_ARRAY && !json_get(object, "0").data))
        return true;
    if (type != JSON_OBJECT)
        return FAIL(err, ERROR_BAD_EVENT, "the headers column is not a JSON object");
    bool lacks_type = !event->type.data;
    for (struct json_items member = json_items(object); json_next(&member);) {
        struct header header = {json_text(member.name, view->arena),
                                json_text(member.value, view->arena)};
        g_array_append_val(self->gathered, header);
        if (lacks_type && slice_is(header.name, "type"))
            event->type = header.value;
    }
    return true;
}

bool headers_gather(struct headers *self, const struct row_view *view, struct event *event,
                    struct error *err)
{
    bool has_object = self->outbox->config->outbox.headers_column != NULL;
    if (self->sources->len == 0 && !has_object)
        return true;
    g_array_set_size(self->gathered, 0);
    for (guint i = 0; i < self->sources->len; i++) {
        const struct source *source = &g_array_index(self->sources, struct source, i);
        struct header header = {slice_of(source->name)};
        if (!read_source(self, source, view, &header.value, err))
            return false;
        if (!header.value.data)
            continue;
        if (source->template && self->needs_text &&
            !g_utf8_validate_len(header.value.data, header.value.size, NULL))
            return FAIL(err, ERROR_BAD_EVENT, "header \"%s\" is not UTF-8 text", source->name);
        g_array_append_val(self->gathered, header);
    }
    if (has_object && !add_members(self, view, event, err))
        return false;
    event->headers = (struct header *)(void *)self->gathered->data;
    event->header_count = self->gathered->len;
    return true;
}
