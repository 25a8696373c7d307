#include "replication/snapshot.h"
#include "unit.h"

#include <glib.h>

static void test_running_and_later_transactions_are_unseen(void **state G_GNUC_UNUSED)
{
    g_autofree struct snapshot *snapshot = snapshot_parse("10:20:10,14");
    assert_true(snapshot_sees(snapshot, 9));
    assert_false(snapshot_sees(snapshot, 10));
    assert_false(snapshot_sees(snapshot, 14));
    assert_true(snapshot_sees(snapshot, 19));
    assert_false(snapshot_sees(snapshot, 20));
}

static void test_ids_wrap_around(void **state G_GNUC_UNUSED)
{
    g_autofree struct snapshot *snapshot = snapshot_parse("4294967301:4294967301:");
    assert_true(snapshot_sees(snapshot, 4294967290));
    assert_true(snapshot_sees(snapshot, 4));
    assert_false(snapshot_sees(snapshot, 5));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_running_and_later_transactions_are_unseen),
        cmocka_unit_test(test_ids_wrap_around),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
