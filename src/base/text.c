#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

struct unit {
    const char *name;
    int64_t factor;
};

static const struct unit durations[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000},
                                        {"ms", 1},       {"min", 60000}, {0}};
static const struct unit sizes[] = {
    {"TB", 1LL << 40},  {"GB", 1 << 30},  {"MB", 1 << 20},  {"kB", 1 << 10},  {"B", 1},
    {"TiB", 1LL << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {0}};

struct number_text number_text(int64_t number)
{
    struct number_text out;
    g_snprintf(out.text, sizeof out.text, "%" PRId64, number);
    return out;
}

static const struct unit *largest_unit(const struct unit *unit, int64_t amount)
{
    while (unit->factor > 1 && amount < unit->factor)
        unit++;
    return unit;
}

struct count_text count_text(int64_t count, const char *noun)
{
    struct count_text out;
    g_snprintf(out.text, sizeof out.text, "%s %s%s", number_text(count).text, noun,
               count == 1 ? "" : "s");
    return out;
}

struct number_text size_text(int64_t bytes)
{
    const struct unit *unit = largest_unit(sizes, bytes);
    struct number_text out;
    g_snprintf(out.text, sizeof out.text, "%.*f %s", bytes % unit->factor != 0,
               (double)bytes / (double)unit->factor, unit->name);
    return out;
}

struct number_text duration_text(int64_t ms)
{
    const struct unit *unit = largest_unit(durations, ms);
    struct number_text out;
    int size =
        g_snprintf(out.text, sizeof out.text, "%" PRId64 "%s", ms / unit->factor, unit->name);
    int64_t rest = unit->factor > 1000 ? ms % unit->factor / unit[1].factor : 0;
    if (rest)
        g_snprintf(out.text + size, sizeof out.text - size, " %" PRId64 "%s", rest, unit[1].name);
    return out;
}

static bool parse_amount(const char *text, const struct unit *units, int64_t *amount)
{
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 15)
        return false;
    *amount = g_ascii_strtoll(text, NULL, 10);
    const char *name = text + digits + strspn(text + digits, " ");
    for (const struct unit *unit = units; unit->name; unit++) {
        /* The bound leaves room to add a time to it, or to turn it into microseconds. */
        if (g_ascii_strcasecmp(name, unit->name) == 0)
            return !__builtin_mul_overflow(*amount, unit->factor, amount) && *amount < 1LL << 50;
    }
    return *amount == 0 && !*name;
}

bool duration_parse(const char *text, int64_t *ms)
{
    return parse_amount(text, durations, ms);
}

bool size_parse(const char *text, int64_t *bytes)
{
    return parse_amount(text, sizes, bytes);
}

char *text_trim(char *text)
{
    if (!g_utf8_validate(text, -1, NULL))
        return g_strstrip(text);
    const char *start = text;
    while (g_unichar_isspace(g_utf8_get_char(start)))
        start = g_utf8_next_char(start);
    const char *end = start + strlen(start);
    while (end > start && g_unichar_isspace(g_utf8_get_char(g_utf8_prev_char(end))))
        end = g_utf8_prev_char(end);
    memmove(text, start, (size_t)(end - start));
    text[end - start] = '\0';
    return text;
}

bool globs_match(char *const *globs, struct slice text)
{
    if (globs[0] && strcmp(globs[0], "*") == 0)
        return true;
    g_autofree char *string = g_utf8_make_valid(text.data ? text.data : "", (gssize)text.size);
    for (; *globs; globs++) {
        if (g_pattern_match_simple(*globs, string))
            return true;
    }
    return false;
}

bool text_is_near(const char *word, const char *known, int *distance)
{
    enum {
        LONGEST = 127
    };
    int size = (int)strnlen(known, LONGEST);
    int edits[LONGEST + 1] = {0};
    for (int j = 0; j <= size; j++)
        edits[j] = j;
    for (int i = 0; word[i] && i < 2 * LONGEST; i++) {
        int diagonal = edits[0]++;
        for (int j = 1; j <= size; j++) {
            int replace = diagonal + (g_ascii_tolower(word[i]) != g_ascii_tolower(known[j - 1]));
            int insert = MIN(edits[j], edits[j - 1]) + 1;
            diagonal = edits[j];
            edits[j] = MIN(replace, insert);
        }
    }
    if (distance)
        *distance = edits[size];
    return edits[size] <= (size > 3 ? 2 : 1);
}

void suggestion_offer(struct suggestion *suggestion, const char *known)
{
    int distance = 0;
    if (text_is_near(suggestion->word, known, &distance) &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}

char *text_read_file(const char *path, struct error *err)
{
    g_autofree char *raw = g_malloc(TEXT_FILE_MAX_BYTES + 2);
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(raw, 1, TEXT_FILE_MAX_BYTES + 1, file) : 0;
    int failure = !file || ferror(file) ? errno : 0;
    if (file)
        (void)fclose(file);
    if (failure) {
        error_set(err, ERROR_CONFIG, "could not read \"%s\": %s", path, g_strerror(failure));
    } else if (size > TEXT_FILE_MAX_BYTES) {
        error_set(err, ERROR_CONFIG, "\"%s\" is larger than the limit of 1 MiB", path);
        error_hint(err, "check that it is the right file");
    } else if (!g_utf8_validate_len(raw, size, NULL)) {
        error_set(err, ERROR_CONFIG, "\"%s\" is not UTF-8 text", path);
        error_hint(err, "save it as UTF-8");
    } else {
        raw[size] = '\0';
        g_auto(GStrv) lines =
            g_strsplit(raw + (g_str_has_prefix(raw, "\uFEFF") ? 3 : 0), "\r\n", -1);
        return g_strdelimit(g_strjoinv("\n", lines), "\r", '\n');
    }
    return NULL;
}
