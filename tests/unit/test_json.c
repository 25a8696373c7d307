#include "base/json.h"
#include "replication/unescape.h"
#include "samples.h"

static void test_what_the_grammar_forbids_is_refused(void **state G_GNUC_UNUSED)
{
    const char *texts[] = {
        NULL,    "",    " ",     "01",      "1.",        "-",        "1e",       "+1",
        "NaN",   "tru", "nullx", "[1,]",    "[1 2]",     "[1}",      "{a:1}",    "{\"a\"}",
        "{} {}", "'a'", "\"a",   "\"\\x\"", "\"\\u12\"", "\"a\nb\"", "\"\xFF\"", "\uFEFF{}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct error err;
        assert_null(json_parse(slice_of(texts[i]), &err));
        assert_error(err, ERROR_BAD_EVENT, "not valid JSON");
    }
}

static void test_nesting_stops_at_the_limit(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int depth = 0; depth < JSON_MAX_DEPTH; depth++)
        g_string_append_c(g_string_prepend_c(text, '['), ']');
    struct error err;
    assert_true(json_check(slice_of(text->str), &err));
    g_string_append_c(g_string_prepend_c(text, '['), ']');
    assert_false(json_check(slice_of(text->str), &err));
    assert_error(err, ERROR_BAD_EVENT, "deeper than 500");
}

static void test_member_is_the_last_of_its_unescaped_name(void **state G_GNUC_UNUSED)
{
    struct error err;
    g_autofree struct json *root =
        json_parse(slice_of("{\"a\": 1, \"b\": {\"c\": 2}, \"\\u0061\": 1.10e400}"), &err);
    g_autofree char *text = json_dup_text(json_member(root, "a"));
    assert_string_equal(text, "1.10e400");
    assert_null(json_member(root, "c"));
    assert_null(json_member(json_member(root, "a"), "a"));
    assert_null(json_member(NULL, "a"));
}

static char *unescaped(const char *text)
{
    g_autofree char *out = g_malloc0(strlen(text) + 1);
    return unescape_json(slice_of(text), out) ? g_steal_pointer(&out) : NULL;
}

static void test_escapes_and_surrogates_are_read(void **state G_GNUC_UNUSED)
{
    g_autofree char *simple = unescaped("\\\"\\\\\\/\\b\\f\\n\\r\\t\\u00E9\\ud83d\\uDE00");
    g_autofree char *halves = unescaped("\\ude00\\ud83d\\u0041\\ud83d");
    assert_string_equal(simple, "\"\\/\b\f\n\r\té😀");
    assert_string_equal(halves, "\uFFFD\uFFFDA\uFFFD");

    const char *broken[] = {"\\", "a\\q", "\\u12", "\\u12G4", "\\ud83d\\u"};
    for (size_t i = 0; i < G_N_ELEMENTS(broken); i++)
        assert_null(unescaped(broken[i]));
}

static void append_random_string(GString *out, GRand *random)
{
    g_autofree char *text = sample_text(random, 6);
    json_append_string(out, slice_of(text));
}

static void append_random_value(GString *out, GRand *random, int depth)
{
    static const char *const scalars[] = {"null", "true", "false", "0", "-1.50E+3"};
    int kind = g_rand_int_range(random, 0, depth > 0 ? 4 : 2);
    if (kind == 0) {
        g_string_append(out, scalars[g_rand_int_range(random, 0, G_N_ELEMENTS(scalars))]);
    } else if (kind == 1) {
        append_random_string(out, random);
    } else {
        g_string_append_c(out, kind == 2 ? '[' : '{');
        for (int left = g_rand_int_range(random, 0, 5); left > 0; left--) {
            if (kind == 3) {
                append_random_string(out, random);
                g_string_append_c(out, ':');
            }
            append_random_value(out, random, depth - 1);
            g_string_append(out, left > 1 ? "," : "");
        }
        g_string_append_c(out, kind == 2 ? ']' : '}');
    }
}

static void write_back(GString *out, const struct json *value)
{
    if (value->name) {
        write_back(out, value->name);
        g_string_append_c(out, ':');
    }
    if (value->type == JSON_ARRAY || value->type == JSON_OBJECT) {
        g_string_append_c(out, value->type == JSON_ARRAY ? '[' : '{');
        for (const struct json *inner = value->first; inner; inner = inner->next) {
            write_back(out, inner);
            g_string_append(out, inner->next ? "," : "");
        }
        g_string_append_c(out, value->type == JSON_ARRAY ? ']' : '}');
    } else if (value->type == JSON_STRING) {
        g_autoptr(GString) text = g_string_new(NULL);
        json_append_text(text, value);
        json_append_string(out, (struct slice){text->str, text->len});
    } else {
        json_append_text(out, value);
    }
}

static void test_any_document_is_read_back_whole(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_autoptr(GString) again = g_string_new(NULL);
        append_random_value(text, random, 4);
        struct error err;
        g_autofree struct json *root = json_parse(slice_of(text->str), &err);
        assert_non_null(root);
        write_back(again, root);
        assert_string_equal(again->str, text->str);
    }
}

static void test_no_cut_document_passes(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        g_autoptr(GString) text = g_string_new("[");
        append_random_value(text, random, 3);
        /* A copy of just that size lets the sanitizer see a read past the end. */
        size_t size = (size_t)g_rand_int_range(random, 1, (int)text->len + 1);
        g_autofree char *cut = g_memdup2(text->str, size);
        struct error err;
        assert_false(json_check((struct slice){cut, size}, &err));
    }
}

static void test_values_are_found_in_place(void **state G_GNUC_UNUSED)
{
    struct error err;
    struct slice root;
    assert_true(json_read(slice_of(" {\"a\" : [ 1 ,\"]\\\"\", {}], \"b\":0, \"\\u0062\":true}\n"),
                          &root, &err));
    assert_true(slice_is(json_get(root, "b"), "true"));
    struct slice array = json_get(root, "a");
    assert_true(slice_is(json_get(array, "0"), "1"));
    assert_true(slice_is(json_get(array, "1"), "\"]\\\"\""));
    assert_true(slice_is(json_get(array, "2"), "{}"));
    assert_null(json_get(array, "3").data);
    assert_null(json_get(array, "a").data);
    assert_null(json_get(json_get(root, "b"), "0").data);
    assert_null(json_get(json_get(root, "c"), "d").data);
}

static void test_the_writer_places_commas_and_escapes(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) out = g_string_new(NULL);
    json_open(out, NULL, '{');
    json_put_text(out, "a\"", "ends with [");
    json_open(out, "b", '[');
    json_put_number(out, NULL, INT64_MIN);
    json_put_decimal(out, NULL, 0.5, 2);
    json_put_text(out, NULL, NULL);
    json_close(out, ']');
    json_put_name(out, slice_of("c"));
    json_put_bool(out, NULL, true);
    json_close(out, '}');
    assert_string_equal(
        out->str, "{\"a\\\"\":\"ends with [\",\"b\":[-9223372036854775808,0.50,null],\"c\":true}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_the_grammar_forbids_is_refused),
        cmocka_unit_test(test_nesting_stops_at_the_limit),
        cmocka_unit_test(test_member_is_the_last_of_its_unescaped_name),
        cmocka_unit_test(test_escapes_and_surrogates_are_read),
        cmocka_unit_test(test_any_document_is_read_back_whole),
        cmocka_unit_test(test_no_cut_document_passes),
        cmocka_unit_test(test_values_are_found_in_place),
        cmocka_unit_test(test_the_writer_places_commas_and_escapes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
