#include "replication/lsn.h"
#include "samples.h"

static void test_any_position_has_the_text_that_postgresql_gives(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    assert_string_equal(lsn_text(0).text, "0/0");
    assert_string_equal(lsn_text(UINT64_MAX).text, "FFFFFFFF/FFFFFFFF");
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        uint32_t high = g_rand_int(random) >> (round % 32);
        uint32_t low = g_rand_int(random) >> (round / 32 % 32);
        g_autofree char *text = g_strdup_printf("%X/%X", high, low);
        lsn_t lsn = 0;
        assert_true(lsn_parse(text, strlen(text), &lsn));
        assert_int_equal(lsn, (lsn_t)high << 32 | low);
        assert_string_equal(lsn_text(lsn).text, text);
    }
}

static void test_lower_case_and_leading_zeros_are_read(void **state G_GNUC_UNUSED)
{
    lsn_t lsn = 0;
    assert_true(lsn_parse("016/0b374d84 and more", 12, &lsn));
    assert_int_equal(lsn, 0x160B374D84);
}

static void test_anything_else_is_refused(void **state G_GNUC_UNUSED)
{
    const char *texts[] = {"",      "1",    "/",    "1/",    "/1",
                           "1/2/3", " 1/2", "1/2 ", "0x1/2", "1/123456789"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_false(lsn_parse(texts[i], strlen(texts[i]), &(lsn_t){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_position_has_the_text_that_postgresql_gives),
        cmocka_unit_test(test_lower_case_and_leading_zeros_are_read),
        cmocka_unit_test(test_anything_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
