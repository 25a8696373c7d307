/* wal2json's format 2: a JSON object for each change. The plugin filters by table and action. */
#include "replication/logged_table.h"
#include "replication/timestamp.h"
#include "replication/unescape.h"

#include <glib.h>

#define JSMN_STATIC
#define JSMN_STRICT
#define JSMN_PARENT_LINKS /* without them, parsing is quadratic */
#include <jsmn.h>

enum {
    COLUMN_TOKENS = 5, /* {"name": ..., "value": ...} */
    MOST_TOKENS = 32 + MOST_COLUMNS * COLUMN_TOKENS,
    KEPT_TEXT_BYTES = 1024 * 1024,
};

struct wal2json {
    struct decoder decoder;
    const struct decoder_plan *plan;
    struct slice message;
    int token_count;
    /* The keys of both are as table_key() makes them. */
    GHashTable *indexes; /* to 1 + the table's index in the plan */
    GHashTable *logged;  /* to the logged_table of its last row */
    GString *key;
    struct logical_message logical;
    struct slice row[MOST_COLUMNS];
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

/* A token's text without its escapes, or NULL. It lasts until `text` is used again. */
static struct slice read_name(struct wal2json *self, int token)
{
    struct slice written = token_text(self, token);
    if (!written.data || !memchr(written.data, '\\', written.size))
        return written;
    char *end = unescape_json(written, self->text);
    return end ? (struct slice){self->text, (size_t)(end - self->text)} : (struct slice){0};
}

static char *copy_name(struct wal2json *self, int token)
{
    struct slice name = read_name(self, token);
    return g_strndup(name.data, name.size);
}

/* The schema's length keeps "a.b"."c" and "a"."b.c" apart. */
static void start_key(GString *key, struct slice schema)
{
    g_string_truncate(key, 0);
    g_string_append_c(key, (char)(schema.size % 255 + 1));
    g_string_append_len(key, schema.data, (gssize)schema.size);
}

/* With no pattern the plugin sends one table's rows, and leaves the schema out. */
static const char *table_key(struct wal2json *self)
{
    if (self->plan->pattern_count == 0)
        return "";
    start_key(self->key, read_name(self, find_member(self, "schema")));
    struct slice name = read_name(self, find_member(self, "table"));
    return g_string_append_len(self->key, name.data, (gssize)name.size)->str;
}

/* `first` is the token of the first column. A table's rows of one shape share the work. */
static const struct logged_table *describe(struct wal2json *self, int first, int count)
{
    const char *key = table_key(self);
    struct logged_table *logged = g_hash_table_lookup(self->logged, key);
    bool same = logged && logged->column_count == (size_t)count;
    for (int i = 0; same && i < count; i++)
        same = slice_is(read_name(self, first + i * COLUMN_TOKENS + 2), logged->columns[i]);
    if (same)
        return logged;

    g_auto(GStrv) columns = g_new0(char *, count + 1);
    for (int i = 0; i < count; i++) {
        columns[i] = copy_name(self, first + i * COLUMN_TOKENS + 2);
        if (!columns[i])
            return NULL;
    }
    g_autofree char *schema = copy_name(self, find_member(self, "schema"));
    g_autofree char *name = copy_name(self, find_member(self, "table"));
    if (!schema || !name)
        return NULL;
    int index = *key ? GPOINTER_TO_INT(g_hash_table_lookup(self->indexes, key)) - 1 : 0;
    logged = logged_table_new(self->plan, index, g_steal_pointer(&schema), g_steal_pointer(&name),
                              g_steal_pointer(&columns));
    g_hash_table_insert(self->logged, g_strdup(key), logged);
    return logged;
}

/* Undoes what wal2json does to PostgreSQL's output: it spells booleans out, and cuts the \x off a
 * bytea. Numbers stay text. */
static bool read_value(struct wal2json *self, int token, int table, int column, char **next)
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
    bool cut = table >= 0 && self->plan->tables[table].columns[column].is_bytea && !escaped;
    *value = text;
    if (!escaped && !cut)
        return true;
    value->data = *next;
    *next = unescape_json(text, cut ? mempcpy(*next, "\\x", 2) : *next);
    value->size = *next ? (size_t)(*next - value->data) : 0;
    return *next != NULL;
}

static void make_room(struct wal2json *self)
{
    if (self->message.size <= self->text_room && self->text_room <= KEPT_TEXT_BYTES)
        return;
    g_free(self->text);
    self->text_room = self->message.size + 2 * (size_t)MOST_COLUMNS;
    self->text = g_malloc(self->text_room + 2 * (size_t)MOST_COLUMNS);
}

static struct change read_message(struct wal2json *self)
{
    struct change change = {CHANGE_MESSAGE, .message = &self->logical};
    int prefix = find_member(self, "prefix");
    int content = find_member(self, "content");
    if (prefix < 0 || content < 0 || self->tokens[prefix].end > self->tokens[content].start ||
        !read_lsn(self, "lsn", &change.lsn))
        return malformed;
    make_room(self);
    char *middle = unescape_json(token_text(self, prefix), self->text);
    char *end = middle ? unescape_json(token_text(self, content), middle) : NULL;
    if (!end)
        return malformed;
    self->logical = (struct logical_message){
        {self->text, (size_t)(middle - self->text)},
        {middle, (size_t)(end - middle)},
        slice_is(token_text(self, find_member(self, "transactional")), "true")};
    return change;
}

static struct change read_insert(struct wal2json *self)
{
    int array = find_member(self, "columns");
    int count = array < 0 ? 0 : self->tokens[array].size;
    if (array < 0 || count > MOST_COLUMNS || array + count * COLUMN_TOKENS >= self->token_count)
        return malformed;
    make_room(self);
    /* Only values that stand apart can be unescaped side by side into the message's size. */
    for (int i = array + 1; i <= array + count * COLUMN_TOKENS; i++) {
        bool opens = (i - array) % COLUMN_TOKENS == 1;
        if (self->tokens[i].type == JSMN_ARRAY || (self->tokens[i].type == JSMN_OBJECT) != opens)
            return malformed;
    }
    const struct logged_table *logged = describe(self, array + 1, count);
    if (!logged)
        return malformed;

    struct change change = logged_table_insert(logged, self->row);
    char *next = self->text;
    for (int i = 0; change.row && i < count; i++) {
        int token = array + (i + 1) * COLUMN_TOKENS;
        if (logged->places[i] >= 0 &&
            !read_value(self, token, logged->index, logged->places[i], &next))
            return malformed;
    }
    return change;
}

static struct change decode(struct decoder *decoder, struct slice message)
{
    struct wal2json *self = (struct wal2json *)decoder;
    static const char start[] = "{\"action\":\"";
    if (message.size < sizeof start || memcmp(message.data, start, sizeof start - 1) != 0)
        return malformed;
    /* A logical message gets past the filters of tables and actions. */
    char action = message.data[sizeof start - 1];
    bool is_message = action == 'M' && self->plan->has_messages;
    if (action != 'B' && action != 'C' && action != 'I' && !is_message)
        return (struct change){CHANGE_NONE};

    jsmn_parser parser;
    jsmn_init(&parser);
    self->message = message;
    self->token_count = jsmn_parse(&parser, message.data, message.size, self->tokens, MOST_TOKENS);
    if (self->token_count < 1)
        return malformed;
    if (is_message)
        return read_message(self);
    if (action == 'I')
        return read_insert(self);
    return action == 'B' ? read_begin(self) : read_commit(self);
}

static void release(struct decoder *decoder)
{
    struct wal2json *self = (struct wal2json *)decoder;
    g_hash_table_unref(self->indexes);
    g_hash_table_unref(self->logged);
    g_string_free(self->key, TRUE);
    g_free(self->text);
    g_strfreev(decoder->options);
    g_free(self);
}

static void append_escaped(GString *out, const char *name)
{
    if (!name)
        g_string_append_c(out, '*');
    for (; name && *name; name++) {
        if (g_ascii_ispunct(*name) || g_ascii_isspace(*name))
            g_string_append_c(out, '\\');
        g_string_append_c(out, *name);
    }
}

static void append_pattern(GString *list, struct decoder_pattern pattern)
{
    if (list->len > 0)
        g_string_append_c(list, ',');
    append_escaped(list, pattern.schema);
    g_string_append_c(list, '.');
    append_escaped(list, pattern.name);
}

static char **options_for(const struct decoder_plan *plan)
{
    g_autoptr(GString) list = g_string_new(NULL);
    if (plan->pattern_count == 0)
        append_pattern(list, (struct decoder_pattern){plan->tables->schema, plan->tables->name});
    for (size_t i = 0; i < plan->pattern_count; i++)
        append_pattern(list, plan->patterns[i]);
    return g_strdupv(
        (char *[]){"format-version", "2", "actions", "insert", "add-tables", list->str,
                   "include-xids", "1", "include-lsn", "1", "include-timestamp", "1",
                   "include-types", "0", "include-schemas", plan->pattern_count > 0 ? "1" : "0",
                   plan->only_prefix ? "add-msg-prefixes" : NULL, (char *)plan->only_prefix, NULL});
}

struct decoder *wal2json_new(const struct decoder_plan *plan)
{
    /* The buffers are sized for the widest table, and their pages cost nothing until they are used.
     */
    struct wal2json *self = g_malloc(sizeof *self);
    self->decoder = (struct decoder){decode, release, options_for(plan)};
    self->plan = plan;
    self->indexes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    self->logged = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, logged_table_free);
    self->key = g_string_new(NULL);
    self->text = NULL;
    self->text_room = 0;
    for (size_t i = 0; i < plan->table_count; i++) {
        start_key(self->key, slice_of(plan->tables[i].schema));
        g_hash_table_insert(self->indexes, g_strconcat(self->key->str, plan->tables[i].name, NULL),
                            GINT_TO_POINTER((int)i + 1));
    }
    return &self->decoder;
}
