#include "config/reference.h"

#include "config/config.h"

static void append_section(GString *out, const struct section *section, const char *suffix)
{
    g_string_append_printf(out, "## [%s%s]\n\n%s\n\n", section->name, suffix, section->help);
    if (!section->options->key)
        return;
    g_string_append(out, "| option | default | meaning |\n| --- | --- | --- |\n");
    for (const struct option *option = section->options; option->key; option++) {
        g_string_append_printf(out, "| `%s`", option->key);
        if (option->from_file || option->secret)
            g_string_append_printf(out, ", `%s_file`", option->key);
        g_string_append_printf(out, *option->fallback ? " | `%s` | " : " |%s | ", option->fallback);
        if (option->choices) {
            g_auto(GStrv) choices = g_strsplit(option->choices, "|", -1);
            g_autofree char *list = g_strjoinv("`, `", choices);
            g_string_append_printf(out, "One of `%s`. ", list);
        }
        g_string_append_printf(out, "%s |\n", option->help);
    }
    g_string_append_c(out, '\n');
}

void reference_append(GString *out)
{
    for (const struct placed_section *placed = config_sections; placed->section; placed++)
        append_section(out, placed->section, "");
    append_section(out, &handler_section, " NAME");
    g_string_truncate(out, out->len - 1);
}
