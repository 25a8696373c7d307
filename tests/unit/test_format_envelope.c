#include "format_fixture.h"

#define ENVELOPE "relay.format=envelope outbox.topic=t"

static void test_payload_is_embedded_with_every_digit(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, ENVELOPE));
    f->row[PAYLOAD] = "{\"n\": 12345678901234567890.10}";
    assert_true(fixture_encode(f));
    assert_slice(f->record.value,
                 "{\"id\":\"" SAMPLE_ID "\",\"type\":\"Created\",\"source\":\"my shop\","
                 "\"time\":1772593567.120000000,\"event\":{\"n\": 12345678901234567890.10},"
                 "\"headers\":{\"x-trace-id\":\"" SAMPLE_ID "\",\"x-key\":\"k1\"}}");
    assert_slice(record_header(&f->record, "id"), SAMPLE_ID);
}

static void test_time_falls_back_on_the_commit(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, ENVELOPE));
    f->origin.commit_us = 1500000;
    const char *cases[][2] = {{NULL, "\"time\":1.500000000,"},
                              {"infinity", "\"time\":1.500000000,"},
                              {"1969-12-31 23:59:59.75+00", "\"time\":-0.250000000,"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        f->row[TIME] = cases[i][0];
        assert_true(fixture_encode(f));
        assert_contains(f->record.value.data, cases[i][1]);
    }
}

static void test_own_headers_replace_the_usual_ones(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, ENVELOPE " outbox.headers_column=extra"));
    f->row[EXTRA] = "{\"x-trace-id\": \"t\", \"none\": null, \"n\": 1}";
    f->row[KEY] = NULL;
    assert_true(fixture_encode(f));
    assert_contains(f->record.value.data, "\"headers\":{\"x-trace-id\":\"t\",\"n\":\"1\"}}");
}

static void test_payload_that_is_not_json_is_a_bad_event(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, ENVELOPE));
    const char *payloads[] = {NULL, "", "text", "{\"a\":1", "1,\"id\":\"other\"", "\"\xff\""};
    for (size_t i = 0; i < G_N_ELEMENTS(payloads); i++) {
        f->row[PAYLOAD] = payloads[i];
        assert_false(fixture_encode(f));
        assert_error(f->err, ERROR_BAD_EVENT, "not valid JSON");
    }
}

static void test_deepest_payload_can_be_read_back(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, ENVELOPE));
    for (size_t depth = JSON_MAX_DEPTH - 1; depth <= JSON_MAX_DEPTH + 1; depth++) {
        g_autofree char *nested = g_strnfill(2 * depth, ']');
        f->row[PAYLOAD] = memset(nested, '[', depth);
        assert_int_equal(fixture_encode(f), depth < JSON_MAX_DEPTH);
        if (depth < JSON_MAX_DEPTH)
            assert_true(fixture_decode(f));
        else
            assert_error(f->err, ERROR_BAD_EVENT, "deeper than 500");
    }
}

static void test_any_text_survives_the_round_trip(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, ENVELOPE " outbox.headers=extra"));
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        g_autofree char *text = sample_text(random, 10);
        g_autoptr(GString) payload = g_string_new(NULL);
        json_append_string(payload, slice_of(text));
        f->row[ID] = f->row[TYPE] = f->row[EXTRA] = text;
        f->row[PAYLOAD] = payload->str;
        assert_true(fixture_encode(f));
        f->record.header_count = 0; /* the starter's records have none */
        assert_true(fixture_decode(f));
        assert_slice(f->received.id, text);
        assert_slice(f->received.type, text);
        assert_slice(f->received.payload, payload->str);
        assert_slice(received_header(f, "extra"), text);
    }
}

static void test_other_values_are_no_envelopes(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, ENVELOPE));
    const char *values[] = {"", "text", "[]", "{\"id\":\"a\"}"};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        f->record.value = slice_of(values[i]);
        assert_false(fixture_decode(f));
        assert_error(f->err, ERROR_BAD_EVENT, "no envelope");
    }
    f->record.value = slice_of(NULL);
    assert_true(fixture_decode(f));
    assert_slice(f->received.payload, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(test_payload_is_embedded_with_every_digit),
        fixture_test(test_time_falls_back_on_the_commit),
        fixture_test(test_own_headers_replace_the_usual_ones),
        fixture_test(test_payload_that_is_not_json_is_a_bad_event),
        fixture_test(test_deepest_payload_can_be_read_back),
        fixture_test(test_any_text_survives_the_round_trip),
        fixture_test(test_other_values_are_no_envelopes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
