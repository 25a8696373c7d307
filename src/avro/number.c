#include "avro/number.h"

#include <float.h>
#include <math.h>

enum {
    MAX_EXPONENT = 100000,
    MAX_TEXT_BYTES = 2 * AVRO_MAX_PRECISION,
    /* A byte holds more than two digits. */
    MAX_DECIMAL_BYTES = AVRO_MAX_PRECISION / 2,
};

static const char not_a_number[] = "is not a number";
static const char out_of_range[] = "is out of range";

/* The value is `digits` times ten to the `exponent`. They neither start nor end with 0, so zero has
 * none. */
struct digits {
    bool negative;
    int count, exponent;
    char digits[MAX_TEXT_BYTES];
};

static bool read_exponent(const char *at, const char *end, int *exponent)
{
    bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    if (at == end)
        return false;
    int value = 0;
    for (; at < end && g_ascii_isdigit(*at); at++)
        value = MIN(value * 10 + (*at - '0'), MAX_EXPONENT);
    *exponent += negative ? -value : value;
    return at == end;
}

static const char *read_digits(struct slice text, struct digits *number)
{
    if (text.size >= MAX_TEXT_BYTES)
        return "has too many digits";
    const char *at = text.data;
    const char *end = at + text.size;
    number->negative = at < end && *at == '-';
    number->count = number->exponent = 0;
    at += number->negative;
    if (at == end || !g_ascii_isdigit(*at))
        return not_a_number;
    for (bool in_fraction = false; at < end && *at != 'e' && *at != 'E'; at++) {
        if (*at == '.' && !in_fraction) {
            in_fraction = true;
            continue;
        }
        if (!g_ascii_isdigit(*at))
            return not_a_number;
        if (number->count > 0 || *at != '0')
            number->digits[number->count++] = *at;
        number->exponent -= in_fraction;
    }
    if (at < end && !read_exponent(at + 1, end, &number->exponent))
        return not_a_number;
    for (; number->count > 0 && number->digits[number->count - 1] == '0'; number->count--)
        number->exponent++;
    if (number->count == 0)
        number->exponent = 0;
    return NULL;
}

static int digit_at(const struct digits *number, int place)
{
    return place < number->count ? number->digits[place] - '0' : 0;
}

const char *number_read_integer(struct slice text, int64_t least, int64_t most, int64_t *value)
{
    struct digits number;
    const char *problem = read_digits(text, &number);
    if (problem)
        return problem;
    if (number.exponent < 0)
        return "is not a whole number";
    *value = 0;
    for (int place = 0; place < number.count + number.exponent; place++) {
        int digit = number.negative ? -digit_at(&number, place) : digit_at(&number, place);
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, digit, value))
            return out_of_range;
    }
    return *value < least || *value > most ? out_of_range : NULL;
}

/* walpost leaves LC_NUMERIC alone, so the C library's decimal point is a full stop. */
static double nearest(const char *text, bool is_float)
{
    return is_float ? strtof(text, NULL) : strtod(text, NULL);
}

static bool keeps_digits(const struct digits *number, double value, bool is_float)
{
    if (number->count == 0)
        return true;
    if (number->count <= (is_float ? FLT_DIG : DBL_DIG) &&
        fabs(value) >= (is_float ? FLT_MIN : DBL_MIN))
        return true;
    g_autofree char *text = g_strdup_printf("%.*e", number->count - 1, value);
    /* Beside a power of two, the shortest text that reads back is not always the nearest one. */
    if (nearest(text, is_float) != value)
        return true;
    struct digits printed;
    return !read_digits(slice_of(text), &printed) && printed.count == number->count &&
           printed.exponent == number->exponent &&
           memcmp(printed.digits, number->digits, (size_t)number->count) == 0;
}

const char *number_read_real(struct slice text, bool is_float, bool may_round, double *value)
{
    bool is_word =
        slice_is(text, "NaN") || slice_is(text, "Infinity") || slice_is(text, "-Infinity");
    struct digits number;
    const char *problem = is_word ? NULL : read_digits(text, &number);
    if (problem)
        return problem;
    char terminated[MAX_TEXT_BYTES];
    *(char *)mempcpy(terminated, text.data, text.size) = '\0';
    *value = nearest(terminated, is_float);
    if (is_word || may_round)
        return NULL;
    if (isinf(*value))
        return out_of_range;
    return keeps_digits(&number, *value, is_float) ? NULL : "would be rounded";
}

void number_append_real(GString *out, double value, bool is_float)
{
    if (!isfinite(value)) {
        const char *infinity = value < 0 ? "\"-Infinity\"" : "\"Infinity\"";
        g_string_append(out, isnan(value) ? "\"NaN\"" : infinity);
        return;
    }
    char text[40];
    for (int count = is_float ? FLT_DIG : DBL_DIG; count <= DBL_DECIMAL_DIG; count++) {
        g_snprintf(text, sizeof text, "%.*g", count, value);
        if (nearest(text, is_float) == value)
            break;
    }
    g_string_append(out, text);
}

/* In these, the lowest byte comes first. */

static void negate(uint8_t *bytes, size_t size)
{
    unsigned carry = 1;
    for (size_t i = 0; i < size; i++, carry >>= 8) {
        carry += (uint8_t)~bytes[i];
        bytes[i] = (uint8_t)carry;
    }
}

static void push_digit(uint8_t *bytes, size_t size, int digit)
{
    unsigned carry = (unsigned)digit;
    for (size_t i = 0; i < size; i++, carry >>= 8) {
        carry += bytes[i] * 10U;
        bytes[i] = (uint8_t)carry;
    }
}

static int pop_digit(uint8_t *bytes, size_t size)
{
    unsigned rest = 0;
    for (size_t i = size; i > 0; i--) {
        rest = rest << 8 | bytes[i - 1];
        bytes[i - 1] = (uint8_t)(rest / 10);
        rest %= 10;
    }
    return (int)rest;
}

const char *number_read_decimal(struct slice text, const struct avro_schema *schema, GString *out)
{
    struct digits number;
    const char *problem = read_digits(text, &number);
    if (problem)
        return problem;
    if (number.exponent + schema->scale < 0)
        return "has more digits after the point than the scale allows";
    int places = number.count ? number.count + number.exponent + schema->scale : 0;
    if (places > schema->precision)
        return "has more digits than the precision allows";

    uint8_t bytes[MAX_DECIMAL_BYTES + 1] = {0};
    size_t size = (size_t)places / 2 + 1;
    for (int place = 0; place < places; place++)
        push_digit(bytes, size, digit_at(&number, place));
    if (number.negative)
        negate(bytes, size);
    uint8_t sign = bytes[size - 1] & 0x80 ? 0xff : 0;
    while (size > 1 && bytes[size - 1] == sign && (bytes[size - 2] & 0x80) == (sign & 0x80))
        size--;
    if (schema->type == AVRO_FIXED && size > schema->size)
        return out_of_range;
    for (size_t i = schema->type == AVRO_FIXED ? schema->size : size; i > 0; i--)
        g_string_append_c(out, (char)(i > size ? sign : bytes[i - 1]));
    return NULL;
}

bool number_append_decimal(GString *out, struct slice bytes, int scale)
{
    if (bytes.size == 0 || bytes.size > MAX_DECIMAL_BYTES)
        return false;
    uint8_t magnitude[MAX_DECIMAL_BYTES];
    size_t size = bytes.size;
    for (size_t i = 0; i < size; i++)
        magnitude[i] = (uint8_t)bytes.data[size - 1 - i];
    if (bytes.data[0] & 0x80) {
        g_string_append_c(out, '-');
        negate(magnitude, size);
    }
    size_t start = out->len;
    for (int place = 0; size > 0 || place <= scale; place++) {
        if (place > 0 && place == scale)
            g_string_append_c(out, '.');
        g_string_append_c(out, (char)('0' + pop_digit(magnitude, size)));
        while (size > 0 && magnitude[size - 1] == 0)
            size--;
    }
    g_strreverse(out->str + start);
    return true;
}
