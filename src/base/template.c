#include "base/template.h"

#include "base/json.h"

enum {
    MOST_STEPS = 32,
    MOST_FALLBACKS = 8,
};

enum step_kind {
    STEP_BASE64,
    STEP_JSON,
    STEP_REGEX,
    STEP_MEMBER,
};

struct step {
    enum step_kind kind;
    char *member;
    GRegex *regex;
};

static const char *const functions[] = {
    [STEP_BASE64] = "base64(", [STEP_JSON] = "json(", [STEP_REGEX] = "regex("};

/* Returns STEP_MEMBER where `text` starts with no function. */
static enum step_kind function_at(const char *text)
{
    enum step_kind kind = 0;
    while (kind < STEP_MEMBER && !g_str_has_prefix(text, functions[kind]))
        kind++;
    return kind;
}

/* Returns what follows the closing quote, or NULL. A doubled quote stands for one, as in SQL. */
static const char *skip_quoted(const char *at)
{
    while (at && *at == '\'') {
        at += 1 + strcspn(at + 1, "'\r\n");
        at = *at == '\'' ? at + 1 : NULL;
    }
    return at;
}

/* The end of a field's text before any fallback. */
static const char *skip_term(const char *at)
{
    bool is_call = function_at(at) != STEP_MEMBER;
    for (const char *start = at; !strchr("{}\":;|\r\n", *at);) {
        bool opens_quote = *at == '\'' && at > start && (is_call || at[-1] == '.');
        at = opens_quote && skip_quoted(at) ? skip_quoted(at) : at + 1;
    }
    return at;
}

/* Returns the brace that closes the field which `open` starts, or NULL where it starts none. */
static const char *find_close(const char *open)
{
    const char *at = open;
    size_t depth = 0;
    do {
        if (at[1] == ' ' || at[1] == '}' || ++depth > MOST_FALLBACKS)
            return NULL;
        at = skip_term(at + 1);
        if (*at != '|')
            break;
        at += 1 + (at[1] == '{' ? 0 : strcspn(at + 1, "{}\"\r\n"));
    } while (*at == '{' && at[-1] == '|');
    return strspn(at, "}") >= depth ? at + depth - 1 : NULL;
}

struct template_part *template_parse(const char *text)
{
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct template_part));
    for (const char *open = strchr(text, '{'); open; open = strchr(MAX(open + 1, text), '{')) {
        const char *close = find_close(open);
        if (!close)
            continue;
        size_t size = (size_t)(close - open - 1);
        struct template_part part = {g_strndup(text, (size_t)(open - text)),
                                     g_strndup(open + 1, size)};
        g_array_append_val(parts, part);
        text = open + size + 2;
    }
    struct template_part last = {g_strdup(text), NULL};
    g_array_append_val(parts, last);
    return (struct template_part *)(void *)g_array_free(parts, FALSE);
}

void template_free(struct template_part *parts)
{
    for (struct template_part *part = parts; part; part = part->field ? part + 1 : NULL)
        g_free(part->literal);
    for (struct template_part *part = parts; part && part->field; part++)
        g_free(part->field);
    g_free(parts);
}

static void step_clear(void *pointer)
{
    struct step *step = pointer;
    g_free(step->member);
    g_clear_pointer(&step->regex, g_regex_unref);
}

void template_field_free(struct template_field *field)
{
    while (field) {
        g_autofree struct template_field *freed = field;
        g_free(freed->label);
        g_free(freed->name);
        g_array_unref(freed->steps);
        g_free(freed->fallback_text);
        field = freed->fallback;
    }
}

/* Returns NULL where no quoted text stands at `*at`. */
static char *take_quoted(const char **at)
{
    const char *end = **at == '\'' ? skip_quoted(*at) : NULL;
    if (!end)
        return NULL;
    GString *text = g_string_new_len(*at + 1, end - *at - 2);
    g_string_replace(text, "''", "'", 0);
    *at = end;
    return g_string_free(text, FALSE);
}

static bool take_path(struct template_field *field, const char **at, const char *stops,
                      struct error *err)
{
    while (**at == '.') {
        ++*at;
        struct step step = {STEP_MEMBER, take_quoted(at)};
        if (!step.member) {
            step.member = g_strndup(*at, strcspn(*at, stops));
            *at += strlen(step.member);
        }
        g_array_append_val(field->steps, step);
        if (!*step.member)
            return FAIL(err, ERROR_CONFIG, "a name must follow each dot");
    }
    return true;
}

/* Reads what follows a function's first argument. */
static bool finish_call(struct template_field *field, enum step_kind kind, const char **at,
                        struct error *err)
{
    struct step step = {kind};
    if (kind == STEP_REGEX) {
        *at += **at == ',' ? 1 + strspn(*at + 1, " ") : 0;
        g_autofree char *pattern = take_quoted(at);
        if (!pattern)
            return FAIL(err, ERROR_CONFIG, "write regex(name, 'pattern')");
        g_autoptr(GError) problem = NULL;
        step.regex = g_regex_new(pattern, 0, 0, &problem);
        if (!step.regex)
            return FAIL(err, ERROR_CONFIG, "%s", problem->message);
    }
    g_array_append_val(field->steps, step);
    if (**at != ')')
        return FAIL(err, ERROR_CONFIG, "a ) is missing");
    ++*at;
    return true;
}

/* The calls open before the name and close after it, so the innermost is the first step. */
static bool compile_term(struct template_field *field, template_binder *bind, void *context,
                         struct error *err)
{
    enum step_kind calls[MOST_STEPS];
    size_t open = 0;
    const char *at = field->label;
    for (; open < MOST_STEPS && (calls[open] = function_at(at)) != STEP_MEMBER; open++)
        at += strlen(functions[calls[open]]);
    g_autofree char *path = g_strndup(at, strcspn(at, open ? ",)" : ""));
    size_t name_size = strcspn(path, ".");
    if (!bind(context, path, &name_size, &field->place, err))
        return false;
    field->name = g_strndup(at, name_size);
    at += name_size;
    field->starts_with_path = *at == '.';
    bool ok = take_path(field, &at, open ? ".,)" : ".", err);
    while (ok && open-- > 0)
        ok = finish_call(field, calls[open], &at, err) &&
             take_path(field, &at, open ? ".,)" : ".", err);
    if (ok && *at)
        ok = FAIL(err, ERROR_CONFIG, "`%s` is out of place", at);
    if (ok && field->steps->len > MOST_STEPS)
        ok = FAIL(err, ERROR_CONFIG, "it has more than %d steps", MOST_STEPS);
    if (!ok)
        return FAIL_PREFIX(err, "{%s}", field->label);
    return true;
}

struct template_field *template_field_new(const char *text, template_binder *bind, void *context,
                                          struct error *err)
{
    GUARD(template_field_free) struct template_field *first = NULL;
    const char *end = text + strlen(text);
    for (struct template_field **link = &first;; link = &(*link)->fallback) {
        const char *bar = MIN(skip_term(text), end);
        bar = *bar == '|' ? bar : end;
        struct template_field *field = *link = g_new0(struct template_field, 1);
        field->label = g_strchomp(g_strndup(text, (size_t)(bar - text)));
        field->steps = g_array_new(FALSE, FALSE, sizeof(struct step));
        g_array_set_clear_func(field->steps, step_clear);
        if (!compile_term(field, bind, context, err))
            return NULL;
        if (bar == end)
            return g_steal_pointer(&first);
        if (end - bar < 3 || bar[1] != '{' || end[-1] != '}') {
            field->fallback_text = g_strndup(bar + 1, (size_t)(end - bar - 1));
            return g_steal_pointer(&first);
        }
        text = bar + 2;
        end--;
    }
}

struct slice template_value_text(struct template_value value, struct arena *arena)
{
    return value.is_json ? json_text(value.text, arena) : value.text;
}

/* Gives the first group, or the whole match where the pattern has no group. */
static bool cut(const GRegex *regex, struct slice *text, struct error *err)
{
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GError) problem = NULL;
    if (!g_utf8_validate_len(text->data, text->size, NULL))
        return FAIL(err, ERROR_BAD_EVENT, "not UTF-8 text");
    bool matches =
        g_regex_match_full(regex, text->data, (gssize)text->size, 0, 0, &match, &problem);
    if (problem)
        return FAIL(err, ERROR_BAD_EVENT, "the regular expression takes too long on it");
    int start = -1;
    int end = -1;
    if (matches)
        g_match_info_fetch_pos(match, MIN(g_regex_get_capture_count(regex), 1), &start, &end);
    *text = start < 0 || end < start ? (struct slice){0}
                                     : (struct slice){text->data + start, (size_t)(end - start)};
    return true;
}

static struct slice quote(struct slice text, struct arena *arena)
{
    g_autoptr(GString) quoted = g_string_new(NULL);
    json_append_string(quoted, text);
    return arena_copy(arena, (struct slice){quoted->str, quoted->len});
}

static bool take_step(const struct step *step, struct template_value *value, struct arena *arena,
                      struct error *err)
{
    if (step->kind == STEP_MEMBER) {
        if (value->text.data && !value->is_json && !json_read(value->text, &value->text, err))
            return false;
        *value = (struct template_value){json_get(value->text, step->member), true};
        return true;
    }
    *value = (struct template_value){template_value_text(*value, arena)};
    if (!value->text.data)
        return true;
    if (step->kind == STEP_REGEX)
        return cut(step->regex, &value->text, err);
    if (step->kind == STEP_BASE64 && !arena_decode_base64(arena, value->text, &value->text))
        return FAIL(err, ERROR_BAD_EVENT, "not base64");
    if (step->kind == STEP_JSON)
        value->text = quote(value->text, arena);
    return true;
}

bool template_field_read(const struct template_field *field, template_source *source, void *context,
                         struct arena *arena, struct template_value *value, struct error *err)
{
    for (; field; field = field->fallback) {
        *value = (struct template_value){0};
        bool ok = source(context, field, value, err);
        for (guint i = 0; ok && i < field->steps->len; i++)
            ok = take_step(&g_array_index(field->steps, struct step, i), value, arena, err);
        if (!ok)
            return FAIL_PREFIX(err, "{%s}", field->label);
        if (value->is_json ? json_type_of(value->text) != JSON_NULL : value->text.data != NULL)
            return true;
        if (field->fallback_text)
            *value = (struct template_value){slice_of(field->fallback_text), .is_fallback = true};
    }
    return true;
}
