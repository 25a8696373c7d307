#include "config/option.h"

#include "base/text.h"

static char **split_list(const char *text)
{
    g_auto(GStrv) pieces = g_strsplit_set(text, ",\n", -1);
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    for (char **piece = pieces; *piece; piece++) {
        if (*text_trim(*piece))
            g_strv_builder_add(list, *piece);
    }
    return g_strv_builder_end(list);
}

static int find_choice(const char *choices, const char *text)
{
    g_auto(GStrv) names = g_strsplit(choices, "|", -1);
    for (int i = 0; names[i]; i++) {
        if (g_ascii_strcasecmp(names[i], text) == 0)
            return i;
    }
    return -1;
}

static struct number_text amount_text(enum option_type type, int64_t amount)
{
    if (type == OPTION_NUMBER)
        return number_text(amount);
    return type == OPTION_SIZE ? size_text(amount) : duration_text(amount);
}

static bool assign_amount(const struct option *option, int64_t *field, const char *text,
                          struct error *err)
{
    gint64 number = 0;
    if (option->type == OPTION_DURATION && !duration_parse(text, field))
        return FAIL(err, ERROR_CONFIG, "\"%s\" is not a duration, such as 500ms, 30s, 5m, 1h or 7d",
                    text);
    if (option->type == OPTION_SIZE && !size_parse(text, field))
        return FAIL(err, ERROR_CONFIG, "\"%s\" is not a size, such as 512kB, 64MB or 1GB", text);
    if (option->type == OPTION_NUMBER) {
        if (!g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &number, NULL))
            return FAIL(err, ERROR_CONFIG, "\"%s\" is not a whole number", text);
        *field = number;
    }
    if (*field < option->least)
        return FAIL(err, ERROR_CONFIG, "\"%s\" is below the least value, %s", text,
                    amount_text(option->type, option->least).text);
    if (option->most && *field > option->most)
        return FAIL(err, ERROR_CONFIG, "\"%s\" is above the greatest value, %s", text,
                    amount_text(option->type, option->most).text);
    return true;
}

bool option_assign(const struct option *option, void *values, const char *text, struct error *err)
{
    void *field = (char *)values + option->offset;
    const char *word = *text ? text : option->fallback;
    switch (option->type) {
    case OPTION_TEXT:
        *(char **)field = *text ? g_strdup(text) : NULL;
        return true;
    case OPTION_LIST:
        *(char ***)field = split_list(text);
        if (*text == '[')
            return FAIL(err, ERROR_CONFIG, "write a list as a, b with no brackets");
        return true;
    case OPTION_CHOICE:
        *(int *)field = find_choice(option->choices, word);
        if (*(int *)field < 0)
            return FAIL(err, ERROR_CONFIG, "\"%s\" is not one of %s", word, option->choices);
        return true;
    case OPTION_BOOL: {
        int choice = find_choice("false|true|no|yes|off|on", word);
        if (choice < 0)
            return FAIL(err, ERROR_CONFIG, "\"%s\" is neither true nor false", word);
        *(bool *)field = choice % 2 == 1;
        return true;
    }
    default:
        return assign_amount(option, field, word, err);
    }
}

void option_clear(const struct option *option, void *values)
{
    void *field = (char *)values + option->offset;
    if (option->type == OPTION_TEXT)
        g_free(*(char **)field);
    else if (option->type == OPTION_LIST)
        g_strfreev(*(char ***)field);
}
