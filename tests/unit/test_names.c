#include "outbox/names.h"
#include "outbox/patterns.h"
#include "samples.h"

static void test_names_follow_the_database(void **state G_GNUC_UNUSED)
{
    struct names names = names_resolve(&(struct config){0}, "My-Shop");
    assert_string_equal(names.slot, "walpost_my_shop");
    assert_string_equal(names.replay_slot, "walpost_my_shop_replay");
    assert_string_equal(names.publication, "walpost_my_shop");
}

static void test_configured_names_win(void **state G_GNUC_UNUSED)
{
    struct config config = {.relay = {.slot = "orders", .publication = "Orders"}};
    struct names names = names_resolve(&config, "shop");
    assert_string_equal(names.slot, "orders");
    assert_string_equal(names.replay_slot, "orders_replay");
    assert_string_equal(names.publication, "Orders");
}

static void test_long_names_stay_legal_and_apart(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < SAMPLE_ROUNDS / 4; round++) {
        g_autofree char *stem = sample_text(random, 60);
        g_autofree char *first = g_strconcat(stem, "1", NULL);
        g_autofree char *second = g_strconcat(stem, "2", NULL);
        struct names one = names_resolve(&(struct config){0}, first);
        struct names other = names_resolve(&(struct config){0}, second);
        assert_true(g_regex_match_simple("^[a-z0-9_]{1,63}\\z", one.slot, 0, 0));
        assert_true(g_regex_match_simple("^[a-z0-9_]{1,56}_replay\\z", one.replay_slot, 0, 0));
        assert_string_not_equal(one.slot, other.slot);
        assert_string_not_equal(one.replay_slot, other.replay_slot);
    }
}

static void test_a_list_of_tables_is_read_as_sql_reads_names(void **state G_GNUC_UNUSED)
{
    struct error err;
    g_autoptr(GPtrArray) list = patterns_parse("Outbox ,\n Tenant_* . \"A,\"\"b?\",", &err);
    assert_int_equal(list->len, 2);
    const struct pattern *plain = list->pdata[0];
    assert_false(plain->is_glob);
    assert_true(pattern_matches(plain, "public", "outbox"));
    assert_true(pattern_matches(list->pdata[1], "tenant_7", "A,\"bé"));
    assert_false(pattern_matches(list->pdata[1], "tenant7", "A,\"bc"));

    const char *wrong[] = {",", "a.b.c", "a b", "a.", "\"a", "\"\"", "a-b"};
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_null(patterns_parse(wrong[i], &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names_follow_the_database),
        cmocka_unit_test(test_configured_names_win),
        cmocka_unit_test(test_a_list_of_tables_is_read_as_sql_reads_names),
        cmocka_unit_test(test_long_names_stay_legal_and_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
