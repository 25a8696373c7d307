#include "base/template.h"
#include "samples.h"

/* The template again, with other marks around its fields. */
static char *marked(const char *text, char open, char close)
{
    struct template_part *parts = template_parse(text);
    GString *out = g_string_new(parts->literal);
    for (const struct template_part *part = parts; part->field; part++)
        g_string_append_printf(out, "%c%s%c%s", open, part->field, close, part[1].literal);
    template_free(parts);
    return g_string_free(out, FALSE);
}

static void test_only_names_in_braces_are_fields(void **state G_GNUC_UNUSED)
{
    const char *cases[][2] = {
        {"", ""},
        {"{a}{b.c} {Order Id}", "<a><b.c> <Order Id>"},
        {"{\"a\": {b}, \"c\": {}}", "{\"a\": <b>, \"c\": {}}"},
        {"p {color:red} { a} {{a}}", "p {color:red} { a} {<a>}"},
        {"{a\n} } {open", "{a\n} } {open"},
        {"at {a.time|09:00}; {b|x;y}", "at <a.time|09:00>; <b|x;y>"},
        {"{a|{b|{c}}}} {a|{b} {a|x{b}}", "<a|{b|{c}}>} {a|<b> {a|x<b>}"},
        {"{regex(a, 'x{2}:|')} {a.'b:c'} {it's}", "<regex(a, 'x{2}:|')> <a.'b:c'> <it's>"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = marked(cases[i][0], '<', '>');
        assert_string_equal(text, cases[i][1]);
    }
}

static void test_no_text_is_lost(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        g_autofree char *text = sample_text(random, 100);
        g_autofree char *again = marked(text, '{', '}');
        assert_string_equal(again, text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_names_in_braces_are_fields),
        cmocka_unit_test(test_no_text_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
