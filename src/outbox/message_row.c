#include "outbox/message_row.h"

#include "base/json.h"
#include "outbox/member_types.h"

enum {
    ID_BYTES = 36
};

static bool skip(struct slice *rest, const char *expected)
{
    size_t size = strlen(expected);
    if (rest->size < size || memcmp(rest->data, expected, size) != 0)
        return false;
    *rest = (struct slice){rest->data + size, rest->size - size};
    return true;
}

static struct slice undouble(struct slice text, struct arena *arena)
{
    char *plain = arena_alloc(arena, text.size);
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        plain[size++] = text.data[i];
        i += text.data[i] == '\'' || text.data[i] == '\\';
    }
    return (struct slice){plain, size};
}

/* A literal as format('%L') writes it, which doubles quotes and backslashes, and its comma. */
static bool take_literal(struct slice *rest, struct slice *value, struct arena *arena)
{
    if (skip(rest, "NULL,"))
        return true;
    if (!skip(rest, "'") && !skip(rest, "E'"))
        return false;
    bool has_doubles = false;
    for (size_t i = 0; i + 1 < rest->size; i++) {
        char c = rest->data[i];
        if (c != '\'' && c != '\\')
            continue;
        if (rest->data[i + 1] == c) {
            has_doubles = true;
            i++;
            continue;
        }
        *value = (struct slice){rest->data, i};
        if (has_doubles)
            *value = undouble(*value, arena);
        *rest = (struct slice){rest->data + i, rest->size - i};
        return skip(rest, "',");
    }
    return false;
}

static bool is_uuid(const char *text)
{
    for (int i = 0; i < ID_BYTES; i++) {
        bool is_dash = i == 8 || i == 13 || i == 18 || i == 23;
        if (is_dash ? text[i] != '-' : !g_ascii_isxdigit(text[i]))
            return false;
    }
    return true;
}

bool message_row_of_emit(struct slice content, struct slice *row, struct arena *arena,
                         struct error *err)
{
    static const enum emit_column literals[] = {EMIT_DESTINATION, EMIT_TYPE, EMIT_AGGREGATETYPE,
                                                EMIT_AGGREGATEID, EMIT_HEADERS};
    struct slice rest = content;
    bool ok = g_utf8_validate_len(content.data, content.size, NULL);
    for (size_t i = 0; ok && i < G_N_ELEMENTS(literals); i++)
        ok = take_literal(&rest, &row[literals[i]], arena);
    const char *id = ok && rest.size > ID_BYTES ? rest.data + rest.size - ID_BYTES : NULL;
    if (!id || id[-1] != ',' || !is_uuid(id))
        return FAIL(err, ERROR_BAD_EVENT, "the message is not one that walpost.emit writes");
    row[EMIT_PAYLOAD] = (struct slice){rest.data, rest.size - ID_BYTES - 1};
    row[EMIT_ID] = (struct slice){id, ID_BYTES};
    return true;
}

bool message_row_of_json(const struct outbox *outbox, struct slice content, struct slice *row,
                         struct arena *arena, struct error *err)
{
    struct slice object;
    if (!json_read(content, &object, err))
        return FAIL_PREFIX(err, "the message");
    if (json_type_of(object) != JSON_OBJECT)
        return FAIL(err, ERROR_BAD_EVENT, "the message is not a JSON object");
    int count = outbox->table->column_count - 1;
    for (struct json_items member = json_items(object); json_next(&member);) {
        struct slice name = json_text(member.name, arena);
        for (int i = 0; i < count; i++) {
            if (slice_is(name, outbox_column(outbox, i)->name))
                row[i] = member.value;
        }
    }
    if (!row[outbox->layout.payload].data)
        return FAIL(err, ERROR_BAD_EVENT, "the message has no member \"%s\"",
                    outbox_column(outbox, outbox->layout.payload)->name);
    char *types = arena_alloc(arena, (size_t)count);
    for (int i = 0; i < count; i++) {
        types[i] = member_type_of(row[i]);
        row[i] = json_text(row[i], arena);
    }
    row[count] = (struct slice){types, (size_t)count};
    return true;
}
