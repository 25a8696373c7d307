#include "ops/dead/print.h"

#include "base/json.h"

static const struct {
    const char *member, *title;
    int width;
} columns[] = {
    {"side", "SIDE", 5},    {"id", "ID", 36},     {"dead_at", "SINCE (UTC)", 19},
    {"topic", "TOPIC", 20}, {"type", "TYPE", 24}, {"reason", "REASON", 0},
};

static void append_value(GString *out, const struct json *value, const char *kept_controls)
{
    if (!value || value->type == JSON_NULL) {
        g_string_append_c(out, '-');
        return;
    }
    g_autofree char *text = json_dup_text(value);
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        if (g_unichar_iscntrl(letter) && !strchr(kept_controls, *at))
            g_string_append_printf(out, "\\x%02x", letter);
        else
            g_string_append_unichar(out, letter);
    }
}

static void append_cell(GString *out, const char *text, int width)
{
    int padding = width ? MAX(width - (int)g_utf8_strlen(text, -1), 0) + 2 : 0;
    g_string_append_printf(out, "%s%*s%s", text, padding, "", width ? "" : "\n");
}

void print_heading(GString *out)
{
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        append_cell(out, columns[i].title, columns[i].width);
}

void print_summary(GString *out, const char *letter)
{
    struct error ignored;
    g_autofree struct json *root = json_parse(slice_of(letter), &ignored);
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++) {
        g_autoptr(GString) cell = g_string_new(NULL);
        append_value(cell, json_member(root, columns[i].member), "");
        if (strcmp(columns[i].member, "dead_at") == 0)
            g_string_truncate(cell, (gsize)columns[i].width);
        append_cell(out, cell->str, columns[i].width);
    }
}

static void append_members(GString *out, const struct json *object, int depth)
{
    for (const struct json *member = object->first; member; member = member->next) {
        g_string_append_printf(out, "%*s", 2 * depth, "");
        append_value(out, member->name, "");
        if (member->type == JSON_OBJECT) {
            append_members(g_string_append(out, ":\n"), member, depth + 1);
            continue;
        }
        append_value(g_string_append(out, ": "), member, "\n\t");
        g_string_append_c(out, '\n');
    }
}

void print_whole(GString *out, const char *letter)
{
    struct error ignored;
    g_autofree struct json *root = json_parse(slice_of(letter), &ignored);
    if (root)
        append_members(out, root, 0);
    else
        g_string_append_printf(out, "%s\n", letter);
}
