/* JSON text: strict checking, reading by token, and writing strings. Numbers are never converted,
 * so none loses a digit. No I/O. */
#pragma once

#include "base/error.h"
#include "replication/slice.h"

#define JSON_MAX_DEPTH 500

/* Checks RFC 8259 syntax, UTF-8 and the depth limit. Fails with ERROR_BAD_EVENT and a text such as
 * "not valid JSON at byte 12" that quotes nothing from the input. */
MUST_CHECK bool json_check(struct slice text, struct error *err);

/* Appends `text`, which is UTF-8, as a quoted string; a NULL slice as null. */
void json_append_string(GString *out, struct slice text);

enum json_type {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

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
