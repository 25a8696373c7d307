/* JSON text: strict checking, reading and writing. Numbers are never converted,
 * so none loses a digit. No I/O. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "replication/slice.h"

#include <stdint.h>

#define JSON_MAX_DEPTH 500

/* Checks RFC 8259 syntax, UTF-8 and the depth limit. Fails with ERROR_BAD_EVENT and a text such as
 * "not valid JSON at byte 12" that quotes nothing from the input. */
MUST_CHECK bool json_check(struct slice text, struct error *err);

/* Appends `text`, which is UTF-8, as a quoted string; a NULL slice as null. */
void json_append_string(GString *out, struct slice text);

/* Writing. Each call adds one value to `out`, after a comma unless `out` is empty or ends with one
 * of { [ : or a line break. `name` is the member's name in an object, and NULL anywhere else. */

/* `bracket` is { or [ to open, and } or ] to close. */
void json_open(GString *out, const char *name, char bracket);
void json_close(GString *out, char bracket);
/* NULL gives null. */
void json_put_text(GString *out, const char *name, const char *text);
void json_put_slice(GString *out, const char *name, struct slice text);
void json_put_number(GString *out, const char *name, int64_t number);
void json_put_decimal(GString *out, const char *name, double number, int decimals);
void json_put_bool(GString *out, const char *name, bool value);
/* `json` is JSON already. NULL gives null. */
void json_put_raw(GString *out, const char *name, struct slice json);
/* Starts a member whose name is no C string. Its value follows, with a NULL name. */
void json_put_name(GString *out, struct slice name);

enum json_type {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

/* Reading in place, which takes no memory and so suits payloads. A value is a slice of a text that
 * has passed json_check(), as it is written there. A NULL slice stands for no value. */

/* Checks `text`, and gives its value without the blanks around it. */
MUST_CHECK bool json_read(struct slice text, struct slice *value, struct error *err);
/* JSON_NULL also for no value. */
enum json_type json_type_of(struct slice value);

/* The members of an object or the elements of an array; any other value has none:
 * `for (struct json_items item = json_items(value); json_next(&item);)`. */
struct json_items {
    struct slice name; /* of a member: a JSON string */
    struct slice value;
    const char *at, *end;
    bool in_object;
};
struct json_items json_items(struct slice container);
bool json_next(struct json_items *items);

/* An object's last member of that name, or an array's element at that decimal index. */
struct slice json_get(struct slice container, const char *step);
/* A string's text, or another value as it is written. NULL for JSON's null and for no value. */
struct slice json_text(struct slice value, struct arena *arena);
/* Appends a string unescaped (it may hold NUL), and any other value as it is written. */
void json_append_unquoted(GString *out, struct slice value);

/* Reading into a tree, which takes many times the text's size and so suits only small documents. */

/* A value in a parsed document. It borrows the document's text. */
struct json {
    enum json_type type;
    struct slice raw;         /* as written; a string with its quotes */
    const struct json *name;  /* of an object's member: a JSON_STRING */
    const struct json *first; /* of an array or object; NULL when empty */
    const struct json *next;  /* in the array or object around it */
};

/* Checks and parses `text`. Returns the root; one g_free() on it frees the whole document. */
struct json *json_parse(struct slice text, struct error *err);

/* The last member of that name, or NULL, also where `object` is NULL or no object. */
const struct json *json_member(const struct json *object, const char *name);

/* A string unescaped (it may hold NUL), any other value as written. */
void json_append_text(GString *out, const struct json *value);
/* The same as a new C string, or NULL for a NULL `value`. */
char *json_dup_text(const struct json *value);
