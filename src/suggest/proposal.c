#include "suggest/proposal.h"

#include "config/settings.h"

enum {
    PAGE_WIDTH = 96
};

void proposal_open_section(struct proposal *proposal, const char *section)
{
    proposal->section = section;
    g_string_append_printf(proposal->text, "%s[%s]\n", proposal->text->len ? "\n" : "", section);
}

void proposal_comment(struct proposal *proposal, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *comment = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (char *at = comment; *at; at++) {
        if (g_ascii_iscntrl(*at))
            *at = '?';
    }
    if (!g_str_has_suffix(proposal->text->str, "]\n"))
        g_string_append_c(proposal->text, '\n');
    g_string_append_c(proposal->text, '#');
    size_t width = 1;
    g_auto(GStrv) words = g_strsplit(comment, " ", -1);
    for (char **word = words; *word; word++) {
        if (width > 1 && width + strlen(*word) >= PAGE_WIDTH) {
            g_string_append(proposal->text, "\n#");
            width = 1;
        }
        g_string_append_printf(proposal->text, " %s", *word);
        width += 1 + strlen(*word);
    }
    g_string_append_c(proposal->text, '\n');
}

void proposal_set(struct proposal *proposal, const char *key, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *value = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_string_append_printf(proposal->text, "%s =%s%s\n", key, *value ? " " : "", value);
    struct setting *setting = g_new(struct setting, 1);
    *setting = (struct setting){.section = g_strdup(proposal->section),
                                .key = g_strdup(key),
                                .value = value,
                                .origin = g_strdup("the suggestion"),
                                .written = g_strdup(value)};
    g_ptr_array_add(proposal->settings, setting);
}

void proposal_set_column(struct proposal *proposal, const char *key, int column)
{
    proposal->is_used[column] = true;
    proposal_set(proposal, key, "%s", proposal->table->columns[column].name);
}

int proposal_find_column(const struct proposal *proposal, enum name_kind kind)
{
    int column = name_find_column(proposal->table, kind);
    return column >= 0 && proposal->is_used[column] ? -1 : column;
}
