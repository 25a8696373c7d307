#include "replication/charset.h"
#include "unit.h"

static const struct charset unknown = {.is_unknown = true};
static const struct charset windows = {.upper = {[0x80 - 128] = 0x20ac, [0xe9 - 128] = 0xe9}};

static void expect(const struct charset *charset, const char *text, const char *utf8, bool whole)
{
    g_autoptr(GString) out = g_string_new(NULL);
    assert_int_equal(charset_decode(charset, slice_of(text), out), whole);
    assert_string_equal(out->str, utf8);
}

static void test_unknown_encoding_is_taken_for_utf8(void **state G_GNUC_UNUSED)
{
    expect(&unknown, "aé🙂", "aé🙂", true);
    expect(&unknown, "caf\xe9!", "caf\\xe9!", false);
    expect(&unknown, "\xf0\x9f", "\\xf0\\x9f", false);
    expect(&unknown, "\xed\xa0\x80", "\\xed\\xa0\\x80", false);
}

static void test_single_bytes_are_converted_both_ways(void **state G_GNUC_UNUSED)
{
    expect(&windows, "\x80 \xe9", "€ é", true);
    expect(&windows, "\x81\xe9", "\\x81é", false);
    g_autofree char *encoded = charset_encode(&windows, "€ é🙂");
    assert_string_equal(encoded, "\x80 \xe9?");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unknown_encoding_is_taken_for_utf8),
        cmocka_unit_test(test_single_bytes_are_converted_both_ways),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
