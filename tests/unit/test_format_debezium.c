/* What a comparison with the real Debezium cannot show: reading, refusals and limits. */
#include "format_fixture.h"

#define DEBEZIUM "relay.format=debezium "
#define EXPANDING DEBEZIUM "debezium.value_converter=json debezium.expand_json=true"

static void test_defaults_are_debeziums(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, "relay.format=debezium") && fixture_encode(f));
    assert_slice(f->record.topic, "outbox.event.order");
    assert_slice(f->record.key,
                 "{\"schema\":{\"type\":\"string\",\"optional\":true},\"payload\":\"k1\"}");
    assert_slice(f->record.headers[0].value, "my shop");
    assert_slice(f->record.headers[4].value, SAMPLE_ID);
}

static void test_inbox_reads_back_what_any_converter_wrote(void **state)
{
    struct fixture *f = *state;
    const char *converters[] = {"json_schema", "json", "string"};
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int choice = 0; choice < 5; choice++) {
        g_autofree char *options =
            g_strdup_printf(DEBEZIUM "debezium.key_converter=%1$s debezium.value_converter=%1$s "
                                     "debezium.header_converter=%1$s debezium.placements=type:%2$s",
                            converters[choice % 3], choice < 3 ? "header" : "envelope");
        assert_true(fixture_open(f, options));
        for (int round = 0; round < SAMPLE_ROUNDS / 5; round++) {
            g_autofree char *text = round ? sample_text(random, 10) : NULL;
            f->row[KEY] = f->row[TYPE] = f->row[PAYLOAD] = text;
            assert_true(fixture_encode(f) && fixture_decode(f));
            assert_slice(f->received.id, SAMPLE_ID);
            assert_slice(f->received.source, "my shop");
            assert_slice(f->received.key, text);
            assert_slice(f->received.type, text);
            assert_slice(f->received.payload, text);
        }
    }
}

static void test_inbox_gets_bytes_back(void **state)
{
    struct fixture *f = *state;
    f->columns[PAYLOAD].type = TYPE_BYTEA;
    f->row[PAYLOAD] = "\\xff41";
    const char *options[] = {DEBEZIUM "debezium.value_converter=json_schema",
                             DEBEZIUM "debezium.value_converter=binary",
                             DEBEZIUM "debezium.value_converter=binary+json",
                             DEBEZIUM "debezium.placements=type:envelope"};
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        assert_true(fixture_open(f, options[i]) && fixture_encode(f) && fixture_decode(f));
        assert_slice(f->received.payload, "\377A");
    }
}

static void test_record_of_another_converter_is_bad(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, "relay.format=debezium"));
    f->record.value = slice_of("{\"total\": 1}");
    assert_false(fixture_decode(f));
    assert_error(f->err, ERROR_BAD_EVENT, "the value: not an object with a schema");
    assert_contains(f->err.hint, "debezium.value_converter");
}

static void test_settings_that_fail_every_row_are_refused_at_once(void **state)
{
    struct fixture *f = *state;
    f->columns[EXTRA].type = 1186; /* interval */
    const char *cases[][2] = {
        {"value_converter=binary", "binary converter cannot send column \"payload\""},
        {"timestamp_column=created_at", "only timestamp without time zone"},
        {"route_column=created_at", "only text"},
        {"route_column=absent", "has no column \"absent\""},
        {"route_regex=(", "debezium.route_regex"},
        {"route_replacement=$2", "names no group"},
        {"route_replacement=${other}", "names no group"},
        {"route_replacement=a/b", "may hold only"},
        {"placements=type", "is not column:header"},
        {"placements=type:partition", "only integer"},
        {"placements=type:envelope:payload", "two members"},
        {"placements=absent:header", "has no column \"absent\""},
        {"placements=extra:header", "cannot send column \"extra\""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *options = g_strconcat(DEBEZIUM "debezium.", cases[i][0], NULL);
        assert_false(fixture_open(f, options));
        assert_error(f->err, ERROR_CONFIG, cases[i][1]);
    }
    assert_false(fixture_open(f, "debezium.expand_json=true"));
    assert_error(f->err, ERROR_CONFIG, "nothing uses that format");
}

static void test_more_routes_than_are_remembered(void **state)
{
    struct fixture *f = *state;
    assert_true(
        fixture_open(f, DEBEZIUM "debezium.route_regex=r(\\d+) debezium.route_replacement=$1"));
    for (int i = 0; i < 6000; i++) {
        g_autofree char *route = g_strdup_printf("r%d", i % 3000);
        f->row[ROUTE] = route;
        assert_true(fixture_encode(f));
        assert_slice(f->record.topic, route + 1);
    }
}

static void test_trace_column_becomes_headers(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, DEBEZIUM "debezium.trace_column=extra"));
    f->row[EXTRA] = "#Wed Mar 04\ntraceparent=00-ab-cd-01\ntracestate=a\\=b\nid=other\n";
    assert_true(fixture_encode(f));
    assert_slice(record_header(&f->record, "traceparent"), "00-ab-cd-01");
    assert_slice(record_header(&f->record, "tracestate"), "a=b");
    assert_slice(record_header(&f->record, "id"), SAMPLE_ID);
}

static void test_objects_in_an_array_get_all_members_in_order_of_appearance(void **state)
{
    struct fixture *f = *state;
    f->row[PAYLOAD] = "{\"l\": [{\"b\": 1}, {\"a\": 2}]}";
    assert_true(fixture_open(f, EXPANDING) && fixture_encode(f));
    assert_slice(f->record.value, "{\"l\":[{\"b\":1,\"a\":null},{\"b\":null,\"a\":2}]}");
}

static void test_expansion_has_limits(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, EXPANDING));
    g_autoptr(GString) payload = g_string_new("{\"l\":[{}");
    for (int i = 0; i < 5000; i++)
        g_string_append_printf(payload, ",{\"member %d\":1}", i);
    f->row[PAYLOAD] = g_string_append(payload, "]}")->str;
    assert_false(fixture_encode(f));
    assert_error(f->err, ERROR_BAD_EVENT, "expanding the payload takes more than");

    g_autofree char *deep = g_strnfill(JSON_MAX_DEPTH + 1, '{');
    f->row[PAYLOAD] = deep;
    assert_false(fixture_encode(f));
    assert_error(f->err, ERROR_BAD_EVENT, "deeper than 500");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(test_defaults_are_debeziums),
        fixture_test(test_inbox_reads_back_what_any_converter_wrote),
        fixture_test(test_inbox_gets_bytes_back),
        fixture_test(test_record_of_another_converter_is_bad),
        fixture_test(test_settings_that_fail_every_row_are_refused_at_once),
        fixture_test(test_more_routes_than_are_remembered),
        fixture_test(test_trace_column_becomes_headers),
        fixture_test(test_objects_in_an_array_get_all_members_in_order_of_appearance),
        fixture_test(test_expansion_has_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
