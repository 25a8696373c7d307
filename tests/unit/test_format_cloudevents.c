#include "format_fixture.h"

#define CLOUDEVENTS "relay.format=cloudevents outbox.topic=t"

static void test_attributes_are_headers(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, CLOUDEVENTS));
    f->origin.commit_lsn = 0x16B3748;
    assert_true(fixture_encode(f));
    const char *headers[][2] = {{"ce_specversion", "1.0"},
                                {"ce_id", SAMPLE_ID},
                                {"ce_source", "my%20shop"},
                                {"ce_type", "Created"},
                                {"ce_time", "2026-03-04T03:06:07.120000Z"},
                                {"ce_lsn", "0/16B3748"},
                                {"content-type", "application/json"}};
    assert_int_equal(f->record.header_count, G_N_ELEMENTS(headers));
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++)
        assert_slice(record_header(&f->record, headers[i][0]), headers[i][1]);
    assert_true(fixture_decode(f));
    assert_slice(f->received.id, SAMPLE_ID);
    assert_slice(f->received.type, "Created");
    assert_slice(f->received.payload, "{}");
}

static void test_content_type_follows_the_payload(void **state)
{
    struct fixture *f = *state;
    const struct {
        Oid type;
        const char *payload, *content_type;
    } cases[] = {{TYPE_TEXT, "hello", "text/plain; charset=utf-8"},
                 {TYPE_TEXT, NULL, NULL},
                 {TYPE_JSONB, "1", "application/json"},
                 {TYPE_BYTEA, "\\x7b7d", "application/octet-stream"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        f->columns[PAYLOAD].type = cases[i].type;
        f->row[PAYLOAD] = cases[i].payload;
        assert_true(fixture_open(f, CLOUDEVENTS) && fixture_encode(f));
        assert_slice(record_header(&f->record, "content-type"), cases[i].content_type);
    }
}

static void test_extra_headers_may_set_the_content_type_but_not_the_id(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, CLOUDEVENTS " outbox.headers_column=extra"));
    f->row[EXTRA] = "{\"ce_id\": \"other\", \"content-type\": \"text/csv\", \"ce_tenant\": \"a\"}";
    assert_true(fixture_encode(f));
    assert_slice(record_header(&f->record, "ce_id"), SAMPLE_ID);
    assert_slice(record_header(&f->record, "content-type"), "text/csv");
    assert_slice(record_header(&f->record, "ce_tenant"), "a");
}

static void test_event_without_a_type_is_bad(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, CLOUDEVENTS));
    f->row[TYPE] = "";
    assert_false(fixture_encode(f));
    assert_error(f->err, ERROR_BAD_EVENT, "type cannot be");
}

static void test_structured_mode_is_read(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, CLOUDEVENTS));
    struct header header = {slice_of("content-type"),
                            slice_of("Application/CloudEvents+JSON; charset=UTF-8")};
    const char *cases[][2] = {
        {"\"data\":{\"a\": 1.0}", "{\"a\": 1.0}"},
        {"\"data\":\"a\"", "\"a\""},
        {"\"data\":\"a\\n\",\"datacontenttype\":\"text/plain\"", "a\n"},
        {"\"data_base64\":\"aGk=\"", "hi"},
        {"\"subject\":\"s\"", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *value =
            g_strdup_printf("{\"id\":\"1\",\"type\":\"T\",\"source\":\"/s\",%s}", cases[i][0]);
        f->record = (struct record){.value = slice_of(value), &header, 1};
        assert_true(fixture_decode(f));
        assert_slice(f->received.id, "1");
        assert_slice(f->received.payload, cases[i][1]);
        assert_slice(received_header(f, "ce_source"), "/s");
    }
    f->record.value = slice_of("{\"data_base64\":\"a?==\"}");
    assert_false(fixture_decode(f));
    assert_error(f->err, ERROR_BAD_EVENT, "not base64");
}

static void test_other_records_are_no_cloudevents(void **state)
{
    struct fixture *f = *state;
    assert_true(fixture_open(f, CLOUDEVENTS));
    f->record.value = slice_of("{}");
    assert_false(fixture_decode(f));
    assert_error(f->err, ERROR_BAD_EVENT, "no CloudEvent");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(test_attributes_are_headers),
        fixture_test(test_content_type_follows_the_payload),
        fixture_test(test_extra_headers_may_set_the_content_type_but_not_the_id),
        fixture_test(test_event_without_a_type_is_bad),
        fixture_test(test_structured_mode_is_read),
        fixture_test(test_other_records_are_no_cloudevents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
