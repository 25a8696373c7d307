#include "inbox/handlers/message/attachment.h"

#include "base/guard.h"
#include "base/text.h"
#include "inbox/handlers/message/calendar.h"
#include "inbox/handlers/message/render.h"

#include <errno.h>
#include <sys/stat.h>

enum {
    MOST_NAME_BYTES = 255,
    MOST_FILE_BYTES = 25 * 1024 * 1024,
};

struct attachment_form {
    struct render_part *name;
    /* One of these three is set. */
    GBytes *file;
    struct render_part *text, *base64;
    enum escape escape; /* of `text` */
};

GUARD_DEFINE(attachment_form, attachment_form_free)

#define CALENDAR "text/calendar"
#define OFFICE "application/vnd.openxmlformats-officedocument."

static const char *type_of_name(const char *name)
{
    static const char *const types[][2] = {
        {".csv", "text/csv"},        {".docx", OFFICE "wordprocessingml.document"},
        {".gif", "image/gif"},       {".html", "text/html"},
        {".ics", CALENDAR},          {".jpeg", "image/jpeg"},
        {".jpg", "image/jpeg"},      {".json", "application/json"},
        {".pdf", "application/pdf"}, {".pkpass", "application/vnd.apple.pkpass"},
        {".png", "image/png"},       {".svg", "image/svg+xml"},
        {".txt", "text/plain"},      {".xlsx", OFFICE "spreadsheetml.sheet"},
        {".xml", "application/xml"}, {".zip", "application/zip"},
    };
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < G_N_ELEMENTS(types); i++) {
        if (g_ascii_strcasecmp(ending, types[i][0]) == 0)
            return types[i][1];
    }
    return "application/octet-stream";
}

static bool read_file(struct attachment_form *form, const char *path, struct error *err)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return FAIL(err, ERROR_CONFIG, "could not read \"%s\": %s", path, g_strerror(errno));
    if (!S_ISREG(file.st_mode) || file.st_size > MOST_FILE_BYTES)
        return FAIL(err, ERROR_CONFIG, "\"%s\" is not a file of at most %s", path,
                    size_text(MOST_FILE_BYTES).text);
    char *content = NULL;
    gsize size = 0;
    g_autoptr(GError) failure = NULL;
    if (!g_file_get_contents(path, &content, &size, &failure))
        return FAIL(err, ERROR_CONFIG, "%s", failure->message);
    form->file = g_bytes_new_take(content, size);
    return true;
}

static bool read_template(struct attachment_form *form, const char *path, struct error *err)
{
    g_autofree char *text = text_read_file(path, err);
    if (!text)
        return false;
    g_autoptr(GString) name = g_string_new(NULL);
    render_sample(form->name, "x", name);
    const char *type = type_of_name(strchr(name->str, '.') ? name->str : path);
    form->escape = strcmp(type, CALENDAR) == 0 ? ESCAPE_CALENDAR : escape_for(type);
    if (!(form->text = render_compile(text, form->escape, err)))
        return FAIL_PREFIX(err, "%s", path);
    return true;
}

static bool compile_source(struct attachment_form *form, const char *kind, const char *source,
                           const char *folder, struct error *err)
{
    if (g_ascii_strcasecmp(kind, "base64") != 0) {
        g_autofree char *path = g_canonicalize_filename(source, folder);
        return g_ascii_strcasecmp(kind, "file") == 0 ? read_file(form, path, err)
                                                     : read_template(form, path, err);
    }
    if (!(form->base64 = render_compile(source, ESCAPE_NONE, err)))
        return false;
    if (!form->base64->field)
        return FAIL(err, ERROR_CONFIG, "base64 takes a field, such as {payload.pdf}");
    return true;
}

struct attachment_form *attachment_form_new(const char *entry, const char *folder,
                                            struct error *err)
{
    g_autoptr(GRegex) syntax =
        g_regex_new("^(.+?)\\s*:\\s*(file|template|base64)\\s+(.+)\\z", G_REGEX_CASELESS, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(syntax, entry, 0, &match)) {
        error_set(err, ERROR_CONFIG, "\"%s\" is not an attachment", entry);
        error_hint(err, "write NAME: file PATH, NAME: template PATH or NAME: base64 {field}");
        return NULL;
    }
    g_auto(GStrv) parts = g_match_info_fetch_all(match);
    GUARD(attachment_form_free) struct attachment_form *form = g_new0(struct attachment_form, 1);
    if (!(form->name = render_compile(parts[1], ESCAPE_LINE, err)) ||
        !compile_source(form, parts[2], parts[3], folder, err))
        return NULL;
    return g_steal_pointer(&form);
}

void attachment_form_free(struct attachment_form *form)
{
    render_free(form->name);
    g_bytes_unref(form->file);
    render_free(form->text);
    render_free(form->base64);
    g_free(form);
}

/* GLib skips whatever is not base64, which would send a damaged file. This takes the URL-safe
 * alphabet, line breaks and missing padding, and nothing else. */
static bool decode_base64(GString *text)
{
    size_t size = 0;
    bool padded = false;
    for (size_t i = 0; i < text->len; i++) {
        char letter = text->str[i];
        padded |= letter == '=';
        if (letter == '=' || g_ascii_isspace(letter))
            continue;
        if (letter == '-' || letter == '_')
            letter = letter == '-' ? '+' : '/';
        if (padded || !(g_ascii_isalnum(letter) || letter == '+' || letter == '/'))
            return false;
        text->str[size++] = letter;
    }
    if (size % 4 == 1)
        return false;
    g_string_append_len(g_string_truncate(text, size), "==", (gssize)((4 - size % 4) % 4));
    if (size > 0)
        g_base64_decode_inplace(text->str, &size);
    g_string_truncate(text, size);
    return true;
}

static GBytes *build_content(const struct attachment_form *form, struct fields *fields,
                             struct error *err)
{
    if (form->file)
        return g_bytes_ref(form->file);
    g_autoptr(GString) text = g_string_new(NULL);
    if (!render(form->text ? form->text : form->base64, form->escape, fields, text, err))
        return NULL;
    if (form->base64 && !decode_base64(text)) {
        error_set(err, ERROR_BAD_EVENT, "{%s} is not base64", form->base64->field->label);
        return NULL;
    }
    return g_string_free_to_bytes(form->escape == ESCAPE_CALENDAR ? calendar_fold(text->str)
                                                                  : g_steal_pointer(&text));
}

/* Mail programs offer to accept an invitation only where its type repeats its METHOD. */
static char *content_type(const char *name, GBytes *content)
{
    gsize size = 0;
    const char *text = g_bytes_get_data(content, &size);
    GString *type = g_string_new(type_of_name(name));
    if (!g_str_has_prefix(type->str, "text/") || size == 0 ||
        !g_utf8_validate_len(text, size, NULL))
        return g_string_free(type, FALSE);
    g_string_append(type, "; charset=UTF-8");
    g_autoptr(GRegex) method = g_regex_new("\\nMETHOD:([A-Z]{1,20})\\b", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (g_str_has_prefix(type->str, CALENDAR) &&
        g_regex_match_full(method, text, (gssize)size, 0, 0, &match, NULL)) {
        g_autofree char *word = g_match_info_fetch(match, 1);
        g_string_append_printf(type, "; method=%s", word);
    }
    return g_string_free(type, FALSE);
}

bool attachment_build(const struct attachment_form *form, struct fields *fields,
                      GPtrArray *attachments, struct error *err)
{
    g_autoptr(GBytes) content = build_content(form, fields, err);
    if (!content)
        return false;
    if (form->base64 && g_bytes_get_size(content) == 0)
        return true;
    g_autoptr(GString) name = g_string_new(NULL);
    if (!render(form->name, ESCAPE_LINE, fields, name, err))
        return false;
    if (name->len > MOST_NAME_BYTES || !*g_strstrip(name->str))
        return FAIL(err, ERROR_BAD_EVENT, "its name is empty or longer than %d bytes",
                    MOST_NAME_BYTES);
    struct attachment *attachment = g_new(struct attachment, 1);
    *attachment = (struct attachment){g_strdup(g_strdelimit(name->str, "/\\", '_')),
                                      content_type(name->str, content), g_bytes_ref(content),
                                      form->text != NULL};
    g_ptr_array_add(attachments, attachment);
    return true;
}

void attachment_free(struct attachment *attachment)
{
    g_free(attachment->name);
    g_free(attachment->type);
    g_bytes_unref(attachment->content);
    g_free(attachment);
}

void attachment_show(const struct attachment *attachment, GString *out)
{
    gsize size = 0;
    const char *content = g_bytes_get_data(attachment->content, &size);
    g_string_append_printf(out, "\n--- attachment %s (%s, %s)\n", attachment->name,
                           attachment->type, size_text((int64_t)size).text);
    if (attachment->from_template)
        g_string_append_len(out, content, (gssize)size);
}
