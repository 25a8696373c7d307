#include "outbox/row_template.h"

#include "format/pieces.h"

/* A field's place is a column's index, or one of these. */
enum {
    PLACE_SCHEMA = -1,
    PLACE_TABLE = -2,
};

struct row_template {
    const struct table *table;
    const char *option;
    struct template_part *parts;
    GPtrArray *fields; /* one for each part but the last */
    bool is_one_field;
};

/* A column wins over a path and over {schema} and {table}, so that any column can be named. */
static bool bind_name(void *context, const char *path, size_t *name_size, int *place,
                      struct error *err)
{
    const struct row_template *self = context;
    if (table_find_column(self->table, path) >= 0)
        *name_size = strlen(path);
    g_autofree char *name = g_strndup(path, *name_size);
    bool is_schema = strcmp(name, "schema") == 0;
    if ((is_schema || strcmp(name, "table") == 0) && table_find_column(self->table, name) < 0) {
        *place = is_schema ? PLACE_SCHEMA : PLACE_TABLE;
        return true;
    }
    *place = table_require_column(self->table, name, self->option, err);
    return *place >= 0;
}

/* Text that was meant as a field would otherwise go out as it stands. */
static bool check_literal(const struct row_template *self, const char *literal, struct error *err)
{
    for (const char *open = strchr(literal, '{'); open; open = strchr(open + 1, '{')) {
        const char *start = open + 1 + strspn(open + 1, " ");
        if (g_ascii_isalpha(*start) || *start == '_') {
            error_set(err, ERROR_CONFIG,
                      "%s: `%.40s` is not a field, and would be sent as it stands", self->option,
                      open);
            return FAIL_HINT(err, "write {column} or {column.member}, with no space after the {");
        }
    }
    return true;
}

struct row_template *row_template_new(const struct table *table, const char *text,
                                      const char *option, struct error *err)
{
    GUARD(row_template_free) struct row_template *self = g_new(struct row_template, 1);
    *self =
        (struct row_template){table, option, template_parse(text),
                              g_ptr_array_new_with_free_func((GDestroyNotify)template_field_free)};
    const struct template_part *part = self->parts;
    for (; check_literal(self, part->literal, err); part++) {
        if (!part->field) {
            self->is_one_field =
                self->fields->len == 1 && !*self->parts->literal && !*part->literal;
            return g_steal_pointer(&self);
        }
        struct template_field *field = template_field_new(part->field, bind_name, self, err);
        if (!field)
            return NULL;
        g_ptr_array_add(self->fields, field);
    }
    return NULL;
}

void row_template_free(struct row_template *self)
{
    template_free(self->parts);
    g_ptr_array_unref(self->fields);
    g_free(self);
}

bool row_template_literals_within(const struct row_template *self, const char *allowed)
{
    for (guint i = 0; i <= self->fields->len; i++) {
        if (self->parts[i].literal[strspn(self->parts[i].literal, allowed)])
            return false;
    }
    return true;
}

void row_template_mark_columns(const struct row_template *self, bool *used)
{
    for (guint i = 0; i < self->fields->len; i++) {
        for (const struct template_field *field = self->fields->pdata[i]; field;
             field = field->fallback) {
            if (field->place >= 0)
                used[field->place] = true;
        }
    }
}

struct reading {
    const struct row_template *self;
    const struct row_view *view;
    enum row_rendering rendering;
};

static bool read_column(void *context, const struct template_field *field,
                        struct template_value *value, struct error *err)
{
    const struct reading *reading = context;
    const struct table *table = reading->self->table;
    const struct row_view *view = reading->view;
    if (field->place < 0) {
        value->text = slice_of(field->place == PLACE_SCHEMA ? table->schema : table->name);
        return true;
    }
    if (field->starts_with_path && view->json[field->place].data) {
        *value = (struct template_value){view->json[field->place], .is_json = true};
        return true;
    }
    value->text = view->row[field->place];
    if (table->columns[field->place].type == TYPE_BYTEA &&
        (reading->rendering == RENDER_VALUE || field->steps->len > 0))
        value->text = bytea_bytes(value->text, view->arena);
    if (!field->starts_with_path || !value->text.data)
        return true;
    if (!json_read(value->text, &view->json[field->place], err))
        return false;
    *value = (struct template_value){view->json[field->place], .is_json = true};
    return true;
}

static bool read_field(struct reading *reading, const struct template_field *field,
                       struct slice *text, struct error *err)
{
    const struct row_template *self = reading->self;
    struct template_value value;
    if (!template_field_read(field, read_column, reading, reading->view->arena, &value, err))
        return FAIL_PREFIX(err, "%s", self->option);
    *text = template_value_text(value, reading->view->arena);
    bool may_be_null = self->is_one_field && reading->rendering == RENDER_VALUE;
    if (may_be_null && value.is_fallback && text->size == 0) {
        *text = (struct slice){0};
        return true;
    }
    if (text->data || (may_be_null && field->steps->len == 0))
        return true;
    if (field->steps->len == 0)
        return FAIL(err, ERROR_BAD_EVENT, "column \"%s\" of the %s is NULL", field->name,
                    strchr(self->option, '.') + 1);
    error_set(err, ERROR_BAD_EVENT, "%s: {%s} is missing from the row", self->option, field->label);
    return FAIL_HINT(err, "where it is optional, write {%s|text to use instead}", field->label);
}

bool row_template_render(const struct row_template *self, const struct row_view *view,
                         enum row_rendering rendering, struct slice *out, struct error *err)
{
    struct reading reading = {self, view, rendering};
    if (self->is_one_field)
        return read_field(&reading, self->fields->pdata[0], out, err);
    guint count = 2 * self->fields->len + 1;
    struct slice *pieces = arena_alloc(view->arena, count * sizeof *pieces);
    size_t size = 0;
    for (guint i = 0; i < count; i++) {
        if (i % 2 == 0)
            pieces[i] = slice_of(self->parts[i / 2].literal);
        else if (!read_field(&reading, self->fields->pdata[i / 2], &pieces[i], err))
            return false;
        size += pieces[i].size;
    }
    char *at = arena_alloc(view->arena, size + 1);
    *out = (struct slice){at, size};
    for (guint i = 0; i < count; i++) {
        if (pieces[i].data)
            at = mempcpy(at, pieces[i].data, pieces[i].size);
    }
    *at = '\0';
    return true;
}
