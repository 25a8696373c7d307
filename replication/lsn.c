#include "replication/lsn.h"

#include <glib.h>
#include <string.h>

/* Not printf: this runs once for every transaction. */
static char *put_half(char *at, uint32_t half)
{
    for (int shift = ((int)g_bit_storage(half) - 1) & ~3; shift >= 0; shift -= 4)
        *at++ = "0123456789ABCDEF"[(half >> shift) & 15];
    return at;
}

struct lsn_text lsn_text(lsn_t lsn)
{
    struct lsn_text out = {{0}};
    char *at = put_half(out.text, (uint32_t)(lsn >> 32));
    *at++ = '/';
    put_half(at, (uint32_t)lsn);
    return out;
}

static bool parse_half(const char *at, const char *end, lsn_t *half)
{
    if (at == end || end - at > 8)
        return false;
    for (*half = 0; at < end; at++) {
        if (!g_ascii_isxdigit(*at))
            return false;
        *half = *half << 4 | (lsn_t)g_ascii_xdigit_value(*at);
    }
    return true;
}

bool lsn_parse(const char *text, size_t size, lsn_t *lsn)
{
    const char *slash = memchr(text, '/', size);
    lsn_t high = 0;
    lsn_t low = 0;
    if (!slash || !parse_half(text, slash, &high) || !parse_half(slash + 1, text + size, &low))
        return false;
    *lsn = high << 32 | low;
    return true;
}
