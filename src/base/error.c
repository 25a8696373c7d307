#include "base/error.h"

#include <string.h>

/* Texts quote users' bytes and may be cut inside a character, yet they end up in text columns. */
static void format_into(char *out, size_t size, const char *format, va_list args)
    G_GNUC_PRINTF(3, 0);
static void format_into(char *out, size_t size, const char *format, va_list args)
{
    g_vsnprintf(out, size, format, args);
    const char *bad = out;
    while (!g_utf8_validate(bad, -1, &bad))
        out[bad - out] = '?';
    g_strchomp(out);
}

void error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
    /* Built aside, because an argument may point into `err`. */
    struct error fresh = {.kind = kind};
    va_list args;
    va_start(args, format);
    format_into(fresh.text, sizeof fresh.text, format, args);
    va_end(args);
    *err = fresh;
}

void error_hint(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    format_into(err->hint, sizeof err->hint, format, args);
    va_end(args);
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *context = g_strdup_vprintf(format, args);
    va_end(args);
    struct error joined;
    error_set(&joined, err->kind, "%s: %s", context, err->text);
    memcpy(err->text, joined.text, sizeof err->text);
}

void error_withhold(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    format_into(err->withheld, sizeof err->withheld, format, args);
    va_end(args);
}

const char *error_text_for_event(const struct error *err)
{
    return *err->withheld ? err->withheld : err->text;
}

int error_exit_code(const struct error *err)
{
    if (err->kind == ERROR_TRANSIENT || err->kind == ERROR_FAILED)
        return 1;
    return err->kind == ERROR_CONFIG ? 2 : 3;
}
