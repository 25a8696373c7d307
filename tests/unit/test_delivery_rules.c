#include "kafka/delivery_rules.h"
#include "unit.h"

enum {
    NOW_MS = 1000000
};

static void test_first_record_after_a_silence_goes_alone(void **state G_GNUC_UNUSED)
{
    struct message message = {0};
    assert_true(delivery_must_go_alone(&(struct partition){0}, &message, NOW_MS));

    struct partition partition = {.acked_ms = NOW_MS};
    assert_false(delivery_must_go_alone(&partition, &message, NOW_MS + 60000));
    assert_true(delivery_must_go_alone(&partition, &message, NOW_MS + 60001));
    g_queue_push_tail_link(&partition.sent, &(GList){0});
    assert_false(delivery_must_go_alone(&partition, &message, NOW_MS + 60001));

    message.send_alone = true;
    assert_true(delivery_must_go_alone(&partition, &message, NOW_MS));
}

static void test_records_wait_for_a_batch_unless_live_and_idle(void **state G_GNUC_UNUSED)
{
    struct message message = {.link = {.data = &message}, .queued_ms = NOW_MS};
    struct partition partition = {.acked_ms = NOW_MS};
    g_queue_push_tail_link(&partition.held, &message.link);
    assert_int_equal(delivery_due_ms(&partition, true, NOW_MS), NOW_MS + 20);

    message.live = true;
    assert_int_equal(delivery_due_ms(&partition, true, NOW_MS), NOW_MS);
    assert_int_equal(delivery_due_ms(&partition, false, NOW_MS), NOW_MS + 5);

    partition.held_bytes = 131072;
    assert_int_equal(delivery_due_ms(&partition, false, NOW_MS), NOW_MS);
}

static void test_only_an_offset_proves_a_delivery(void **state G_GNUC_UNUSED)
{
    assert_int_equal(delivery_classify(RD_KAFKA_RESP_ERR_NO_ERROR, 0), DELIVERY_STORED);
    assert_int_equal(delivery_classify(RD_KAFKA_RESP_ERR_NO_ERROR, -1001), DELIVERY_FAILED);
}

static void test_few_errors_are_the_fault_of_a_record(void **state G_GNUC_UNUSED)
{
    int blamed = 0;
    for (int code = RD_KAFKA_RESP_ERR__BEGIN; code < RD_KAFKA_RESP_ERR_END_ALL; code++)
        blamed += delivery_classify(code, -1) != DELIVERY_FAILED;
    assert_int_equal(blamed, 6);
    assert_int_equal(delivery_classify(RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE, -1),
                     DELIVERY_TOO_LARGE);
    assert_int_equal(delivery_classify(RD_KAFKA_RESP_ERR_INVALID_RECORD, -1), DELIVERY_REFUSED);
    assert_int_equal(delivery_classify(RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, -1),
                     DELIVERY_FORBIDDEN);
    assert_int_equal(delivery_classify(RD_KAFKA_RESP_ERR_POLICY_VIOLATION, -1), DELIVERY_FAILED);
}

static void test_record_is_given_up_only_after_failing_alone(void **state G_GNUC_UNUSED)
{
    struct partition partition = {0};
    struct message message = {.partition = &partition, .bytes = 499};
    assert_int_equal(delivery_after_refusal(&message, true, 1000), REFUSAL_SEND_AGAIN);
    assert_int_equal(delivery_after_refusal(&message, false, 1000), REFUSAL_SEND_ALONE);
    message.bytes = 500;
    assert_int_equal(delivery_after_refusal(&message, true, 1000), REFUSAL_SEND_ALONE);
    partition.alone = true;
    assert_int_equal(delivery_after_refusal(&message, true, 1000), REFUSAL_GIVE_UP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_first_record_after_a_silence_goes_alone),
        cmocka_unit_test(test_records_wait_for_a_batch_unless_live_and_idle),
        cmocka_unit_test(test_only_an_offset_proves_a_delivery),
        cmocka_unit_test(test_few_errors_are_the_fault_of_a_record),
        cmocka_unit_test(test_record_is_given_up_only_after_failing_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
