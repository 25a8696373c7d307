/* wal2json's format 2: a JSON object for each change. The plugin filters by table and action. */
#include "replication/column_map.h"
#include "replication/timestamp.h"
#include "replication/unescape.h"

#include <glib.h>

#define JSMN_STATIC
#define JSMN_STRICT
#define JSMN_PARENT_LINKS /* without them, parsing is quadratic */
#include <jsmn.h>

enum {
    MOST_COLUMNS = 1600,
    COLUMN_TOKENS = 5, /* {"name": ..., "value": ...} */
    MOST_TOKENS = 32 + MOST_COLUMNS * COLUMN_TOKENS,
    KEPT_TEXT_BYTES = 1024 * 1024,
};

struct wal2json {
    struct decoder decoder;
    const struct decoder_table *table;
    struct slice message;
    int token_count;
    /* The column names of the last row, as written, and where each belongs. */
    GPtrArray *names;
    const char *lacking;
    int places[MOST_COLUMNS];
    struct slice *row;
    char *text; /* for values that are not a part of the message */
    size_t text_room;
    jsmntok_t tokens[MOST_TOKENS];
};

static const struct change malformed = {CHANGE_MALFORMED};

static struct slice token_text(const struct wal2json *self, int index)
{
    if (index < 0)
        return (struct slice){"", 0};
    const jsmntok_t *token = &self->tokens[index];
    return (struct slice){self->message.data + token->start, (size_t)(token->end - token->start)};
}

/* The token of the value of the message's member `name`, or -1. */
static int find_member(const struct wal2json *self, const char *name)
{
    for (int i = 1; i + 1 < self->token_count; i++) {
        if (self->tokens[i].parent == 0 && slice_is(token_text(self, i), name))
            return i + 1;
    }
    return -1;
}

static bool read_lsn(const struct wal2json *self, const char *name, lsn_t *lsn)
{
    struct slice text = token_text(self, find_member(self, name));
    return lsn_parse(text.data, text.size, lsn);
}

static struct change read_begin(const struct wal2json *self)
{
    struct change change = {CHANGE_BEGIN};
    struct slice xid = token_text(self, find_member(self, "xid"));
    for (size_t i = 0; i < xid.size; i++)
        change.xid = change.xid * 10 + (uint32_t)g_ascii_digit_value(xid.data[i]);
    bool whole =
        xid.size > 0 && read_lsn(self, "lsn", &change.lsn) &&
        timestamp_parse(token_text(self, find_member(self, "timestamp")), &change.commit_us);
    return whole ? change : malformed;
}

static struct change read_commit(const struct wal2json *self)
{
    struct change change = {CHANGE_COMMIT};
    return read_lsn(self, "nextlsn", &change.lsn) ? change : malformed;
}

/* `first` is the token of the first column. Rows of one shape share the work. */
static bool map_columns(struct wal2json *self, int first, int count)
{
    bool same = self->names->len == (guint)count;
    for (int i = 0; same && i < count; i++)
        same = slice_is(token_text(self, first + i * COLUMN_TOKENS + 2), self->names->pdata[i]);
    if (same)
        return true;

    g_autofree struct slice *names = g_new(struct slice, count);
    char *next = self->text;
    g_ptr_array_set_size(self->names, 0);
    for (int i = 0; i < count; i++) {
        struct slice written = token_text(self, first + i * COLUMN_TOKENS + 2);
        char *end = unescape_json(written, next);
        if (!end) {
            g_ptr_array_set_size(self->names, 0);
            return false;
        }
        g_ptr_array_add(self->names, g_strndup(written.data, written.size));
        names[i] = (struct slice){next, (size_t)(end - next)};
        next = end;
    }
    self->lacking = column_map(self->table, names, (size_t)count, self->places);
    return true;
}

/* Undoes what wal2json does to PostgreSQL's output: it spells booleans out, and cuts the \x off a
 * bytea. Numbers stay text. */
static bool read_value(struct wal2json *self, int token, int column, char **next)
{
    struct slice text = token_text(self, token);
    struct slice *value = &self->row[column];
    if (self->tokens[token].type == JSMN_PRIMITIVE) {
        if (text.data[0] == 't' || text.data[0] == 'f')
            text.size = 1;
        *value = text.data[0] == 'n' ? (struct slice){0} : text;
        return true;
    }
    bool escaped = memchr(text.data, '\\', text.size) != NULL;
    bool cut = self->table->columns[column].is_bytea && !escaped;
    *value = text;
    if (!escaped && !cut)
        return true;
    value->data = *next;
    *next = unescape_json(text, cut ? mempcpy(*next, "\\x", 2) : *next);
    value->size = *next ? (size_t)(*next - value->data) : 0;
    return *next != NULL;
}

static struct change read_insert(struct wal2json *self)
{
    int array = find_member(self, "columns");
    int count = array < 0 ? 0 : self->tokens[array].size;
    if (count < 1 || count > MOST_COLUMNS || array + count * COLUMN_TOKENS >= self->token_count)
        return malformed;
    if (self->message.size > self->text_room || self->text_room > KEPT_TEXT_BYTES) {
        g_free(self->text);
        self->text_room = self->message.size + 2 * (size_t)MOST_COLUMNS;
        self->text = g_malloc(self->text_room + 2 * (size_t)MOST_COLUMNS);
    }
    /* Only values that stand apart can be unescaped side by side into the message's size. */
    for (int i = array + 1; i <= array + count * COLUMN_TOKENS; i++) {
        bool opens = (i - array) % COLUMN_TOKENS == 1;
        if (self->tokens[i].type == JSMN_ARRAY || (self->tokens[i].type == JSMN_OBJECT) != opens)
            return malformed;
    }
    if (!map_columns(self, array + 1, count))
        return malformed;
    if (self->lacking)
        return (struct change){CHANGE_INCOMPLETE, .lacking = self->lacking};

    memset(self->row, 0, self->table->column_count * sizeof *self->row);
    char *next = self->text;
    for (int i = 0; i < count; i++) {
        int token = array + (i + 1) * COLUMN_TOKENS;
        if (self->places[i] >= 0 && !read_value(self, token, self->places[i], &next))
            return malformed;
    }
    return (struct change){CHANGE_INSERT, .row = self->row};
}

static struct change decode(struct decoder *decoder, struct slice message)
{
    struct wal2json *self = (struct wal2json *)decoder;
    static const char start[] = "{\"action\":\"";
    if (message.size < sizeof start || memcmp(message.data, start, sizeof start - 1) != 0)
        return malformed;
    /* A logical message gets past the filters, and need not be valid JSON. */
    char action = message.data[sizeof start - 1];
    if (action != 'B' && action != 'C' && action != 'I')
        return (struct change){CHANGE_NONE};

    jsmn_parser parser;
    jsmn_init(&parser);
    self->message = message;
    self->token_count = jsmn_parse(&parser, message.data, message.size, self->tokens, MOST_TOKENS);
    if (self->token_count < 1)
        return malformed;
    if (action == 'I')
        return read_insert(self);
    return action == 'B' ? read_begin(self) : read_commit(self);
}

static void release(struct decoder *decoder)
{
    struct wal2json *self = (struct wal2json *)decoder;
    g_ptr_array_unref(self->names);
    g_free(self->row);
    g_free(self->text);
    g_strfreev(decoder->options);
    g_free(self);
}

static void append_escaped(GString *out, const char *name)
{
    for (; *name; name++) {
        if (g_ascii_ispunct(*name) || g_ascii_isspace(*name))
            g_string_append_c(out, '\\');
        g_string_append_c(out, *name);
    }
}

static char **options_for(const struct decoder_table *table)
{
    g_autoptr(GString) name = g_string_new(NULL);
    append_escaped(name, table->schema);
    g_string_append_c(name, '.');
    append_escaped(name, table->name);
    return g_strdupv((char *[]){"format-version", "2", "actions", "insert", "add-tables", name->str,
                                "include-xids", "1", "include-lsn", "1", "include-timestamp", "1",
                                "include-types", "0", "include-schemas", "0", NULL});
}

struct decoder *wal2json_new(const struct decoder_table *table)
{
    struct wal2json *self = g_new0(struct wal2json, 1);
    self->decoder = (struct decoder){decode, release, options_for(table)};
    self->table = table;
    self->names = g_ptr_array_new_with_free_func(g_free);
    self->row = g_new(struct slice, table->column_count);
    return &self->decoder;
}
