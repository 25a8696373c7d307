#include "format/debezium/java_text.h"

#include <float.h>
#include <math.h>

static void append_unit(GString *out, gunichar unit)
{
    g_string_append(out, "\\u");
    for (int shift = 12; shift >= 0; shift -= 4)
        g_string_append_c(out, "0123456789ABCDEF"[unit >> shift & 15]);
}

void java_append_escaped(GString *out, struct slice text)
{
    static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                   ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    size_t copied = 0;
    for (size_t i = 0; i < text.size; i++) {
        guchar c = (guchar)text.data[i];
        if (c >= ' ' && c != '"' && c != '\\' && (c < 0xF0 || text.size - i < 4))
            continue;
        g_string_append_len(out, text.data + copied, (gssize)(i - copied));
        if (c >= 0xF0) {
            gunichar beyond = g_utf8_get_char(text.data + i) - 0x10000;
            append_unit(out, 0xD800 | (beyond >> 10 & 0x3FF));
            append_unit(out, 0xDC00 | (beyond & 0x3FF));
            i += 3;
        } else if (letters[c]) {
            g_string_append_c(out, '\\');
            g_string_append_c(out, letters[c]);
        } else {
            append_unit(out, c);
        }
        copied = i + 1;
    }
    g_string_append_len(out, text.data + copied, (gssize)(text.size - copied));
}

void java_append_string(GString *out, struct slice text)
{
    g_string_append_c(out, '"');
    java_append_escaped(out, text);
    g_string_append_c(out, '"');
}

/* The fewest digits that read back as `number`, which is not negative. Returns the exponent. */
static int shortest_digits(double number, bool is_float, char digits[32])
{
    /* Up to *_DIG digits always read back, so fewer need no trial. Subnormals hold fewer. */
    int count = is_float ? FLT_DIG : DBL_DIG;
    if (number < (is_float ? FLT_MIN : DBL_MIN))
        count = 2;
    do {
        g_snprintf(digits, 32, "%.*e", count++ - 1, number);
    } while ((is_float ? strtof(digits, NULL) : strtod(digits, NULL)) != number);
    char *end = strchr(digits, 'e');
    int exponent = (int)g_ascii_strtoll(end + 1, NULL, 10);
    while (end[-1] == '0')
        end--;
    *end = '\0';
    memmove(digits + 1, digits + 2, strlen(digits + 1));
    return exponent;
}

void java_append_floating(GString *out, double number, bool is_float, bool in_json)
{
    if (!isfinite(number)) {
        const char *infinity = number < 0 ? "-Infinity" : "Infinity";
        g_string_append_printf(out, in_json ? "\"%s\"" : "%s", isnan(number) ? "NaN" : infinity);
        return;
    }
    if (signbit(number))
        g_string_append_c(out, '-');
    char digits[32];
    int exponent = shortest_digits(fabs(number), is_float, digits);
    int count = (int)strlen(digits);
    if (exponent < -3 || exponent >= 7) {
        g_string_append_printf(out, "%c.%sE%d", digits[0], count > 1 ? digits + 1 : "0", exponent);
    } else if (exponent < 0) {
        g_string_append(g_string_append_len(out, "0.00", 1 - exponent), digits);
    } else {
        for (int i = 0; i <= exponent; i++)
            g_string_append_c(out, i < count ? digits[i] : '0');
        g_string_append_c(out, '.');
        g_string_append(out, count > exponent + 1 ? digits + exponent + 1 : "0");
    }
}

size_t decimal_scale(struct slice decimal)
{
    const char *point = memchr(decimal.data, '.', decimal.size);
    return point ? (size_t)(decimal.data + decimal.size - point - 1) : 0;
}

void java_append_decimal(GString *out, struct slice decimal)
{
    size_t first = 0;
    while (first + 1 < decimal.size && strchr("-0.", decimal.data[first]))
        first++;
    size_t count = decimal.size - first;
    size_t scale = decimal_scale(decimal);
    if (scale < count + 6) {
        append_slice(out, decimal);
        return;
    }
    g_string_append_printf(out, "%s%c%s%.*sE-%zu", decimal.data[0] == '-' ? "-" : "",
                           decimal.data[first], count > 1 ? "." : "", (int)count - 1,
                           decimal.data + first + 1, scale - count + 1);
}

void java_append_unscaled(GString *out, struct slice decimal)
{
    /* Big-endian, with room for the sign: a byte holds more than two digits. */
    size_t size = decimal.size / 2 + 2;
    g_autofree guchar *bytes = g_malloc0(size);
    size_t top = size - 1;
    for (size_t i = 0; i < decimal.size;) {
        uint64_t carry = 0;
        uint64_t factor = 1;
        for (; i < decimal.size && factor < 1000000000000000; i++) {
            if (g_ascii_isdigit(decimal.data[i])) {
                carry = carry * 10 + (uint64_t)(decimal.data[i] - '0');
                factor *= 10;
            }
        }
        for (size_t at = size - 1; at >= top || carry; at--, carry >>= 8) {
            carry += bytes[at] * factor;
            bytes[at] = (guchar)carry;
            top = MIN(top, at);
        }
    }
    if (decimal.data[0] == '-') {
        unsigned carry = 1;
        for (size_t at = size; at-- > 0; carry >>= 8) {
            carry += (guchar)~bytes[at];
            bytes[at] = (guchar)carry;
        }
    }
    size_t first = 0;
    while (first + 1 < size && bytes[first] == (bytes[first + 1] & 0x80 ? 0xFF : 0))
        first++;
    append_base64(out, (struct slice){(char *)bytes + first, size - first});
}
