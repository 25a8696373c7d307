#include "registry/protobuf.h"

#include "avro/binary.h"

enum {
    MAX_DEPTH = 32
};

static bool is_word_character(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '.';
}

static const char *skip_past(const char *at, const char *ending)
{
    const char *found = strstr(at, ending);
    return found ? found + strlen(ending) : at + strlen(at);
}

/* A word, a string or one other character. It is empty at the end of the text. */
static struct slice take_token(const char **text)
{
    const char *at = *text;
    while (g_ascii_isspace(*at) || (at[0] == '/' && (at[1] == '/' || at[1] == '*')))
        at = *at == '/' ? skip_past(at + 2, at[1] == '/' ? "\n" : "*/") : at + 1;
    const char *start = at;
    if (*at == '"' || *at == '\'') {
        for (at++; *at && *at != *start; at++)
            at += at[0] == '\\' && at[1];
    }
    while (is_word_character(*at))
        at++;
    if (*at && !is_word_character(*start))
        at++;
    *text = at;
    return (struct slice){start, (size_t)(at - start)};
}

/* Reads on in a file or a message's body, to just inside its message `name`. Returns that one's
 * place among the messages there, or -1. */
static int enter_message(const char **text, const char *name)
{
    struct slice before[2] = {{0}};
    int place = 0;
    int depth = 0;
    for (struct slice token; depth >= 0 && (token = take_token(text)).size > 0;) {
        if (depth == 0 && slice_is(token, "{") && slice_is(before[0], "message")) {
            if (slice_is(before[1], name))
                return place;
            place++;
        }
        depth += slice_is(token, "{") - slice_is(token, "}");
        before[0] = before[1];
        before[1] = token;
    }
    return -1;
}

static const char *without_package(const char *schema, const char *name)
{
    for (struct slice token; (token = take_token(&schema)).size > 0;) {
        if (!slice_is(token, "package"))
            continue;
        struct slice package = take_token(&schema);
        if (strncmp(name, package.data, package.size) == 0 && name[package.size] == '.')
            return name + package.size + 1;
    }
    return name;
}

bool protobuf_append_indexes(GString *out, const char *schema, const char *name)
{
    g_auto(GStrv) steps = g_strsplit(name ? without_package(schema, name) : "", ".", MAX_DEPTH);
    int places[MAX_DEPTH];
    int count = 0;
    for (; steps[count]; count++) {
        if ((places[count] = enter_message(&schema, steps[count])) < 0)
            return false;
    }
    if (name && count == 0)
        return false;
    /* The first message is written as an empty list. */
    if (count == 1 && places[0] == 0)
        count = 0;
    avro_put_long(out, count);
    for (int i = 0; i < count; i++)
        avro_put_long(out, places[i]);
    return true;
}

bool protobuf_take_indexes(struct slice *input)
{
    int64_t count = 0;
    if (!avro_take_long(input, &count) || count < 0)
        return false;
    for (int64_t index = 0; count > 0; count--) {
        if (!avro_take_long(input, &index))
            return false;
    }
    return true;
}

static bool take_field(struct slice *bytes)
{
    enum {
        VARINT = 0,
        FIXED64 = 1,
        SIZED = 2,
        FIXED32 = 5
    };
    uint64_t tag = 0;
    uint64_t number = 0;
    struct slice skipped;
    if (!varint_take(bytes, &tag) || tag >> 3 == 0)
        return false;
    switch (tag & 7) {
    case VARINT:
        return varint_take(bytes, &number);
    case SIZED:
        return varint_take(bytes, &number) && avro_take(bytes, number, &skipped);
    case FIXED64:
        return avro_take(bytes, 8, &skipped);
    case FIXED32:
        return avro_take(bytes, 4, &skipped);
    default:
        return false;
    }
}

bool protobuf_is_well_formed(struct slice bytes)
{
    while (bytes.size > 0) {
        if (!take_field(&bytes))
            return false;
    }
    return true;
}
