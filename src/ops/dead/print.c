#include "ops/dead/print.h"

#include "base/json.h"

void print_value(GString *out, struct slice value, const char *kept_controls)
{
    if (json_type_of(value) == JSON_NULL) {
        g_string_append_c(out, '-');
        return;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    json_append_unquoted(text, value);
    for (const char *at = text->str; *at; at = g_utf8_next_char(at)) {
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

void print_table_heading(GString *out, const struct print_column *columns)
{
    for (; columns->member; columns++)
        append_cell(out, columns->title, columns->width);
}

/* No value where the event is nested too deeply to be read. */
static struct slice read_event(const char *json)
{
    struct error ignored;
    struct slice root;
    return json_read(slice_of(json), &root, &ignored) ? root : (struct slice){0};
}

void print_table_row(GString *out, const struct print_column *columns, const char *json)
{
    struct slice root = read_event(json);
    for (; columns->member; columns++) {
        g_autoptr(GString) cell = g_string_new(NULL);
        print_value(cell, json_get(root, columns->member), "");
        if (columns->is_time)
            g_string_truncate(cell, (gsize)columns->width);
        append_cell(out, cell->str, columns->width);
    }
}

/* The elements of an array are numbered. */
static void append_items(GString *out, struct slice container, int depth)
{
    int number = 0;
    for (struct json_items item = json_items(container); json_next(&item);) {
        g_string_append_printf(out, "%*s", 2 * depth, "");
        if (item.in_object)
            print_value(out, item.name, "");
        else
            g_string_append_printf(out, "%d", ++number);
        enum json_type type = json_type_of(item.value);
        if (type == JSON_OBJECT || type == JSON_ARRAY) {
            append_items(g_string_append(out, ":\n"), item.value, depth + 1);
            continue;
        }
        print_value(g_string_append(out, ": "), item.value, "\n\t");
        g_string_append_c(out, '\n');
    }
}

void print_whole(GString *out, const char *json)
{
    struct slice root = read_event(json);
    if (root.data)
        append_items(out, root, 0);
    else
        g_string_append_printf(out, "%s\n", json);
}
