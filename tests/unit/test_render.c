#include "inbox/handlers/message/render.h"
#include "samples.h"

static const char order[] =
    "{\"name\": \"Zo\\u00eb \\\"Z\\\"\", \"total\": 12345678901234567890.10,"
    " \"note\": null, \"items\": [{\"sku\": \"a&b\"}, {\"sku\": \"<c>\"}]}";

/* The rendered text, or NULL. */
static char *fill(const char *text, enum escape escape, const char *payload, struct error *err)
{
    struct fields fields = {.id = slice_of("e1"),
                            .type = slice_of("Placed"),
                            .topic = slice_of("orders"),
                            .payload = slice_of(payload),
                            .headers = slice_of("{\"x.tenant\": \"acme\"}")};
    struct render_part *parts = render_compile(text, escape, err);
    GString *out = g_string_new(NULL);
    bool ok = parts && render(parts, escape, &fields, out, err);
    render_free(parts);
    return g_string_free(out, !ok);
}

static void expect(const char *text, enum escape escape, const char *expected)
{
    struct error err;
    g_autofree char *filled = fill(text, escape, order, &err);
    assert_string_equal(filled ? filled : err.text, expected);
}

static void test_fields_reach_into_payload_and_headers(void **state G_GNUC_UNUSED)
{
    expect("{id} {type} {topic} {headers.x.tenant}", ESCAPE_NONE, "e1 Placed orders acme");
    expect("{payload.name}: {payload.items.1.sku}", ESCAPE_NONE, "Zoë \"Z\": <c>");
    expect("{payload.total}", ESCAPE_NONE, "12345678901234567890.10");
    expect("{payload}", ESCAPE_NONE, order);
}

static void test_missing_or_null_field_is_a_bad_event(void **state G_GNUC_UNUSED)
{
    const char *fields[] = {"{payload.nmae}",   "{payload.note}",    "{payload.items.2.sku}",
                            "{payload.name.x}", "{payload.items.x}", "{key}",
                            "{headers.none}"};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        struct error err;
        assert_null(fill(fields[i], ESCAPE_NONE, order, &err));
        assert_error(err, ERROR_BAD_EVENT, fields[i]);
    }
}

static void test_fallback_stands_in_only_for_what_is_absent(void **state G_GNUC_UNUSED)
{
    expect("[{payload.note|}] {key|no key} {type|x}", ESCAPE_NONE, "[] no key Placed");
    expect("{payload.time|09:00} {key|{payload.name}}", ESCAPE_NONE, "09:00 Zoë \"Z\"");
    expect("{regex(topic, 'o(.*)s')} {json(type)}", ESCAPE_MARKUP, "rder &quot;Placed&quot;");
    expect("[{payload.n|0}, {payload.n|none}, \"{key|-}\"]", ESCAPE_JSON, "[0, \"none\", \"-\"]");
}

static void test_text_that_was_meant_as_a_field_is_refused(void **state G_GNUC_UNUSED)
{
    const char *texts[] = {
        "{payload.name",        "{ payload.name }",    "{{payload.name}}", "{{ payload.name }}",
        "{payload.total:%.2f}", "{payload[\"name\"]}", "{key|a\nb}",       "{{ key }}"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct error err;
        assert_null(fill(texts[i], ESCAPE_NONE, order, &err));
        assert_error(err, ERROR_CONFIG, "would be sent");
    }
    expect("query { id } p{color:red} {type:1}", ESCAPE_NONE, "query { id } p{color:red} {type:1}");
    expect("{\"a\":{\"b\":{type}}}", ESCAPE_JSON, "{\"a\":{\"b\":\"Placed\"}}");
}

static void test_calendar_value_fits_its_property(void **state G_GNUC_UNUSED)
{
    const char *cases[][3] = {
        {"DTSTART:{payload}", "2026-03-04T09:00:00.5+01:00", "DTSTART:20260304T080000Z"},
        {"DTEND;TZID=Europe/Berlin:{payload}", "2026-03-04T09:30",
         "DTEND;TZID=Europe/Berlin:20260304T093000"},
        {"DTSTART;VALUE=DATE:{payload}", "2026-03-04", "DTSTART;VALUE=DATE:20260304"},
        {"DTSTART:{payload}", "20260304T090000Z", "DTSTART:20260304T090000Z"},
        {"SUMMARY:{payload}", "a;b,c\\\r\nd", "SUMMARY:a\\;b\\,c\\\\\\nd"},
        {"ATTENDEE;CN={payload}:mailto:x", "a:b;\"\n", "ATTENDEE;CN=a b   :mailto:x"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err;
        g_autofree char *filled = fill(cases[i][0], ESCAPE_CALENDAR, cases[i][1], &err);
        assert_string_equal(filled, cases[i][2]);
    }
}

static void test_path_needs_a_json_payload(void **state G_GNUC_UNUSED)
{
    struct error err;
    assert_null(fill("{payload.name|x}", ESCAPE_NONE, "private words", &err));
    assert_error(err, ERROR_BAD_EVENT, "{payload.name} needs a JSON payload");
    assert_null(strstr(err.text, "private"));
}

static void test_unknown_field_is_refused_before_any_event(void **state G_GNUC_UNUSED)
{
    const char *fields[] = {"{name}", "{payload.}", "{payload..a}", "{headers}", "{payloads}"};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        struct error err;
        assert_null(render_compile(fields[i], ESCAPE_NONE, &err));
        assert_error(err, ERROR_CONFIG, fields[i]);
    }
}

static void test_json_value_is_whole_outside_quotes(void **state G_GNUC_UNUSED)
{
    expect("{\"a\\\"\": {payload.items.0}, \"b\": {type}, \"c\": {payload.note}}", ESCAPE_JSON,
           "{\"a\\\"\": {\"sku\": \"a&b\"}, \"b\": \"Placed\", \"c\": null}");
    expect("[\"\\\\\", \"Hi {payload.name}\"]", ESCAPE_JSON, "[\"\\\\\", \"Hi Zoë \\\"Z\\\"\"]");
}

static void test_template_that_cannot_yield_json_is_refused(void **state G_GNUC_UNUSED)
{
    const char *texts[] = {"Hi {id}", "{\"a\": {id},}", "[1{id}]", "\"\\{id}\"", "{{id}: 1}"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct error err;
        assert_null(render_compile(texts[i], ESCAPE_JSON, &err));
        assert_error(err, ERROR_CONFIG, "valid JSON");
    }
}

static void test_content_type_chooses_the_escape(void **state G_GNUC_UNUSED)
{
    assert_int_equal(escape_for("Application/JSON ; charset=utf-8"), ESCAPE_JSON);
    assert_int_equal(escape_for("application/cloudevents+json"), ESCAPE_JSON);
    assert_int_equal(escape_for("application/x-www-form-urlencoded"), ESCAPE_PERCENT);
    assert_int_equal(escape_for("application/soap+xml"), ESCAPE_MARKUP);
    assert_int_equal(escape_for("text/plain"), ESCAPE_NONE);
    expect("<b>{payload.items.1.sku}</b>", ESCAPE_MARKUP, "<b>&lt;c&gt;</b>");
}

static void test_escaped_nul_stays_inside_its_value(void **state G_GNUC_UNUSED)
{
    static const char *const expected[] = {[ESCAPE_LINE] = "\"a b\"",
                                           [ESCAPE_JSON] = "\"a\\u0000b\"",
                                           [ESCAPE_PERCENT] = "\"a%00b\"",
                                           [ESCAPE_MARKUP] = "\"a\uFFFDb\""};
    for (enum escape escape = ESCAPE_LINE; escape <= ESCAPE_MARKUP; escape++) {
        struct error err;
        g_autofree char *filled = fill("\"{payload.0}\"", escape, "[\"a\\u0000b\"]", &err);
        assert_string_equal(filled, expected[escape]);
    }
}

static void test_any_text_stays_one_value(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        g_autofree char *text = sample_text(random, 30);
        struct error err;

        g_autofree char *json = fill("[\"{payload}\"]", ESCAPE_JSON, text, &err);
        g_autofree struct json *array = json_parse(slice_of(json), &err);
        g_autofree char *from_json = json_dup_text(array->first);
        assert_string_equal(from_json, text);
        assert_null(array->first->next);

        g_autofree char *form = fill("a={payload}", ESCAPE_PERCENT, text, &err);
        g_autoptr(GHashTable) pairs = g_uri_parse_params(form, -1, "&", G_URI_PARAMS_WWW_FORM, 0);
        assert_int_equal(g_hash_table_size(pairs), 1);
        assert_string_equal(g_hash_table_lookup(pairs, "a"), text);

        g_autofree char *markup = fill("{payload}", ESCAPE_MARKUP, text, &err);
        assert_null(strpbrk(markup, "<>\"'"));
        g_autofree char *line = fill("{payload}", ESCAPE_LINE, text, &err);
        assert_null(strpbrk(line, "\r\n\b\x01\x7F"));
        assert_int_equal(g_utf8_strlen(line, -1), g_utf8_strlen(text, -1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fields_reach_into_payload_and_headers),
        cmocka_unit_test(test_missing_or_null_field_is_a_bad_event),
        cmocka_unit_test(test_fallback_stands_in_only_for_what_is_absent),
        cmocka_unit_test(test_text_that_was_meant_as_a_field_is_refused),
        cmocka_unit_test(test_calendar_value_fits_its_property),
        cmocka_unit_test(test_path_needs_a_json_payload),
        cmocka_unit_test(test_unknown_field_is_refused_before_any_event),
        cmocka_unit_test(test_json_value_is_whole_outside_quotes),
        cmocka_unit_test(test_template_that_cannot_yield_json_is_refused),
        cmocka_unit_test(test_content_type_chooses_the_escape),
        cmocka_unit_test(test_escaped_nul_stays_inside_its_value),
        cmocka_unit_test(test_any_text_stays_one_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
