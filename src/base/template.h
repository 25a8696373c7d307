/* Text with {field} placeholders. A placeholder is a name in braces that does not start with a
 * space and holds none of { } " : ; or a line break, so JSON and CSS need no escaping. No I/O.
 *
 *   {name.member.0}            a path into JSON; a member with a dot in it is written 'a.b'
 *   {name|text} {name|{other}} what stands in for a missing value; the text may hold : and ;
 *   {base64(name)} {json(name)} {regex(name, 'pattern')}    functions, which nest and take a path
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/guard.h"

/* Literal text, then a field. The last part of a template has no field. */
struct template_part {
    char *literal;
    char *field;
};

struct template_part *template_parse(const char *text);
void template_free(struct template_part *parts);

/* The text of a field, compiled. It never changes, so threads may share it. */
struct template_field {
    char *label; /* as written, without its fallback */
    char *name;  /* where the value comes from */
    int place;   /* what template_binder made of that name */
    GArray *steps;
    bool starts_with_path; /* so the value that `name` stands for must be JSON */
    char *fallback_text;
    struct template_field *fallback;
};

/* Says what the dotted `path` starts with. `*name_size` comes as the length up to the first dot,
 * and may be raised where a name holds dots. Fails with ERROR_CONFIG for an unknown name. */
typedef bool template_binder(void *context, const char *path, size_t *name_size, int *place,
                             struct error *err);

/* Fails with ERROR_CONFIG. */
struct template_field *template_field_new(const char *text, template_binder *bind, void *context,
                                          struct error *err);
void template_field_free(struct template_field *field);
GUARD_DEFINE(template_field, template_field_free)

/* A NULL text is a missing value. */
struct template_value {
    struct slice text;
    bool is_json;     /* the text is a checked JSON value, so a string still has its quotes */
    bool is_fallback; /* it is a field's fallback_text */
};

/* Gives the value that field->name stands for. */
typedef bool template_source(void *context, const struct template_field *field,
                             struct template_value *value, struct error *err);

/* Gives the field's value, else its fallback's; without one it may be missing or JSON's null. Fails
 * with an ERROR_BAD_EVENT that names the field and quotes nothing from the value. */
MUST_CHECK bool template_field_read(const struct template_field *field, template_source *source,
                                    void *context, struct arena *arena,
                                    struct template_value *value, struct error *err);

/* The value as text: a JSON string unquoted, and NULL where it is missing or JSON's null. */
struct slice template_value_text(struct template_value value, struct arena *arena);
