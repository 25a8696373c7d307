#include "suggest/draft.h"

#include "config/settings.h"

enum {
    PAGE_WIDTH = 96
};

void draft_open_section(struct draft *draft, const char *section)
{
    draft->section = section;
    g_string_append_printf(draft->text, "%s[%s]\n", draft->text->len ? "\n" : "", section);
}

void draft_comment(struct draft *draft, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *comment = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (char *at = comment; *at; at++) {
        if (g_ascii_iscntrl(*at))
            *at = '?';
    }
    if (!g_str_has_suffix(draft->text->str, "]\n"))
        g_string_append_c(draft->text, '\n');
    g_string_append_c(draft->text, '#');
    size_t width = 1;
    g_auto(GStrv) words = g_strsplit(comment, " ", -1);
    for (char **word = words; *word; word++) {
        if (width > 1 && width + strlen(*word) >= PAGE_WIDTH) {
            g_string_append(draft->text, "\n#");
            width = 1;
        }
        g_string_append_printf(draft->text, " %s", *word);
        width += 1 + strlen(*word);
    }
    g_string_append_c(draft->text, '\n');
}

void draft_set(struct draft *draft, const char *key, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *value = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_string_append_printf(draft->text, "%s =%s%s\n", key, *value ? " " : "", value);
    struct setting *setting = g_new(struct setting, 1);
    *setting = (struct setting){.section = g_strdup(draft->section),
                                .key = g_strdup(key),
                                .value = value,
                                .origin = g_strdup("the suggestion"),
                                .written = g_strdup(value)};
    g_ptr_array_add(draft->settings, setting);
}

void draft_set_column(struct draft *draft, const char *key, int column)
{
    draft->is_used[column] = true;
    draft_set(draft, key, "%s", draft->table->columns[column].name);
}

int draft_find_column(const struct draft *draft, enum name_kind kind)
{
    int column = name_find_column(draft->table, kind);
    return column >= 0 && draft->is_used[column] ? -1 : column;
}
