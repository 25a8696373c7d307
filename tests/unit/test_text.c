#include "base/text.h"
#include "samples.h"

#include <unistd.h>

static int64_t amount(bool (*parse)(const char *, int64_t *), const char *text)
{
    int64_t value = 0;
    return parse(text, &value) ? value : -1;
}

static void test_amounts_take_units_in_any_case(void **state G_GNUC_UNUSED)
{
    assert_int_equal(amount(duration_parse, "1500ms"), 1500);
    assert_int_equal(amount(duration_parse, "30 S"), 30000);
    assert_int_equal(amount(duration_parse, "5min"), 300000);
    assert_int_equal(amount(duration_parse, "07d"), 7 * 86400000);
    assert_int_equal(amount(duration_parse, "0"), 0);
    assert_int_equal(amount(size_parse, "64mb"), 64 << 20);
    assert_int_equal(amount(size_parse, "2 TiB"), 2LL << 40);
}

static void test_ambiguous_or_huge_amounts_are_refused(void **state G_GNUC_UNUSED)
{
    const char *texts[] = {
        "", "30", "s", "-1s", "1.5s", "1,5s", "1h30m", "1MB", "999999999999999d"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_int_equal(amount(duration_parse, texts[i]), -1);
    assert_int_equal(amount(size_parse, "99999999999999999999B"), -1);
    assert_int_equal(amount(size_parse, "1024TB"), -1);
}

static void test_amounts_are_shown_in_their_largest_unit(void **state G_GNUC_UNUSED)
{
    assert_string_equal(size_text(0).text, "0 B");
    assert_string_equal(size_text(1024).text, "1 kB");
    assert_string_equal(size_text(3LL << 29).text, "1.5 GB");
    assert_string_equal(duration_text(999).text, "999ms");
    assert_string_equal(duration_text(7500000).text, "2h 5m");
    assert_string_equal(number_text(INT64_MIN).text, "-9223372036854775808");
}

static void test_globs_match_the_whole_text(void **state G_GNUC_UNUSED)
{
    char *globs[] = {"com.example.Order*", "v?", NULL};
    assert_true(globs_match(globs, slice_of("com.example.OrderPlaced")));
    assert_true(globs_match(globs, slice_of("vé")));
    assert_true(globs_match(globs, (struct slice){"v12", 2}));
    assert_false(globs_match(globs, slice_of("x.com.example.Order")));
    assert_false(globs_match(globs, (struct slice){"v1\0x", 4}));
    assert_false(globs_match(globs, slice_of(NULL)));
    assert_false(globs_match((char *[]){NULL}, slice_of("")));
}

static const char *suggest(const char *word)
{
    const char *known[] = {"relay", "replay", "url"};
    struct suggestion suggestion = {.word = word};
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        suggestion_offer(&suggestion, known[i]);
    return suggestion.best;
}

static void test_nearest_word_is_suggested(void **state G_GNUC_UNUSED)
{
    g_autofree char *long_word = g_strnfill(10000, 'r');
    assert_string_equal(suggest("REPLY"), "replay");
    assert_string_equal(suggest("realy"), "relay");
    assert_string_equal(suggest("uri"), "url");
    assert_null(suggest("user"));
    assert_null(suggest(long_word));
}

static char *read_back(const char *content, size_t size, struct error *err)
{
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    assert_true(g_file_set_contents_full(path, content, (gssize)size, 0, 0600, NULL));
    char *text = text_read_file(path, err);
    unlink(path);
    return text;
}

static void test_file_reads_the_same_however_it_was_saved(void **state G_GNUC_UNUSED)
{
    const char *saved[] = {"a\n\né\n", "\uFEFFa\r\n\r\né\r\n", "a\r\ré\r"};
    for (size_t i = 0; i < G_N_ELEMENTS(saved); i++) {
        struct error err;
        g_autofree char *text = read_back(saved[i], strlen(saved[i]), &err);
        assert_string_equal(text, "a\n\né\n");
    }
}

static void test_unreadable_file_names_the_cause(void **state G_GNUC_UNUSED)
{
    struct error err;
    assert_null(read_back("a\0b\0", 4, &err));
    assert_error(err, ERROR_CONFIG, "not UTF-8");
    assert_null(read_back("caf\xE9", 4, &err));
    assert_error(err, ERROR_CONFIG, "not UTF-8");
    assert_null(text_read_file(g_get_tmp_dir(), &err));
    assert_error(err, ERROR_CONFIG, "directory");

    g_autofree char *large = g_strnfill(TEXT_FILE_MAX_BYTES + 1, 'x');
    g_autofree char *at_the_limit = read_back(large, TEXT_FILE_MAX_BYTES, &err);
    assert_int_equal(strlen(at_the_limit), TEXT_FILE_MAX_BYTES);
    assert_null(read_back(large, TEXT_FILE_MAX_BYTES + 1, &err));
    assert_error(err, ERROR_CONFIG, "limit of 1 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_amounts_take_units_in_any_case),
        cmocka_unit_test(test_ambiguous_or_huge_amounts_are_refused),
        cmocka_unit_test(test_amounts_are_shown_in_their_largest_unit),
        cmocka_unit_test(test_globs_match_the_whole_text),
        cmocka_unit_test(test_nearest_word_is_suggested),
        cmocka_unit_test(test_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(test_unreadable_file_names_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
