#include "replication/unescape.h"

#include <glib.h>

static bool read_unit(const char *at, const char *end, gunichar *unit)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return false;
    *unit = 0;
    for (int i = 2; i < 6; i++) {
        if (!g_ascii_isxdigit(at[i]))
            return false;
        *unit = *unit << 4 | (gunichar)g_ascii_xdigit_value(at[i]);
    }
    return true;
}

/* Returns how many bytes the escape takes up, or 0. */
static size_t read_unicode(const char *at, const char *end, gunichar *character)
{
    gunichar low = 0;
    if (!read_unit(at, end, character))
        return 0;
    if ((*character & 0xFC00) == 0xD800 && read_unit(at + 6, end, &low) &&
        (low & 0xFC00) == 0xDC00) {
        *character = 0x10000 + ((*character & 0x3FF) << 10 | (low & 0x3FF));
        return 12;
    }
    if ((*character & 0xF800) == 0xD800)
        *character = 0xFFFD;
    return 6;
}

char *unescape_json(struct slice text, char *out)
{
    static const char meaning[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                      ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    const char *end = text.data + text.size;
    for (const char *at = text.data; at < end;) {
        if (*at != '\\') {
            *out++ = *at++;
        } else if (end - at >= 2 && meaning[(unsigned char)at[1]]) {
            *out++ = meaning[(unsigned char)at[1]];
            at += 2;
        } else {
            gunichar character = 0;
            size_t used = read_unicode(at, end, &character);
            if (!used)
                return NULL;
            out += g_unichar_to_utf8(character, out);
            at += used;
        }
    }
    return out;
}
