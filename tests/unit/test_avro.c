/* The bytes are judged by fastavro, end to end. These are the edges and the refusals. */
#include "avro/decoder.h"
#include "avro/encoder.h"
#include "unit.h"

/* Single quotes stand for double ones. */
static char *json_of(const char *text)
{
    return g_strdelimit(g_strdup(text), "'", '"');
}

/* The JSON that comes back from encoding and decoding, or the error's text. */
static char *round_trip(const char *schema_text, const char *value)
{
    GUARD(avro_schemas_free) struct avro_schemas *schemas = avro_schemas_new();
    GUARD(avro_encoder_free) struct avro_encoder *encoder = avro_encoder_new();
    g_autofree char *schema_json = json_of(schema_text);
    g_autofree char *json = json_of(value);
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_autoptr(GString) back = g_string_new(NULL);
    struct error err;
    const struct avro_schema *schema = avro_schemas_add(schemas, slice_of(schema_json), &err);
    if (!schema || !avro_encode(encoder, schema, slice_of(json), bytes, &err) ||
        !avro_decode(schema, (struct slice){bytes->str, bytes->len}, back, &err))
        return g_strdup(err.text);
    return g_strdelimit(g_strdup(back->str), "\"", '\'');
}

static void assert_cases(const char *const (*cases)[3], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *result = round_trip(cases[i][0], cases[i][1]);
        assert_string_equal(result, cases[i][2]);
    }
}

#define LOGICAL(type, name) "{'type':'" type "','logicalType':'" name "'}"
#define MONEY "{'type':'bytes','logicalType':'decimal','precision':5,'scale':2}"
#define RECORD(fields) "{'type':'record','name':'R','fields':[" fields "]}"

static void test_no_number_is_rounded(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"'long'", "-9223372036854775808", "-9223372036854775808"},
        {"'long'", "9223372036854775808", "$ (long) is out of range"},
        {"'long'", "'9007199254740993'", "9007199254740993"},
        {"'int'", "1.50e2", "150"},
        {"'int'", "1e999999999999", "$ (int) is out of range"},
        {"'int'", "2147483648", "$ (int) is out of range"},
        {"'int'", "''", "$ (int) is not a number"},
        {"'float'", "0.1", "0.1"},
        {"'float'", "16777217", "$ (float) would be rounded"},
        {"'float'", "1e39", "$ (float) is out of range"},
        {"'double'", "9007199254740993", "$ (double) would be rounded"},
        {"'double'", "1e-400", "$ (double) would be rounded"},
        {"'double'", "5.684341886080802e-14", "5.6843418860808015e-14"},
        {"'double'", "'-Infinity'", "'-Infinity'"},
        {MONEY, "-1.280", "-1.28"},
        {MONEY, "0", "0.00"},
        {MONEY, "1000", "$ (decimal) has more digits than the precision allows"},
        {MONEY, "0.001", "$ (decimal) has more digits after the point than the scale allows"},
    };
    assert_cases(cases, G_N_ELEMENTS(cases));
}

static void test_times_are_neither_guessed_nor_cut(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {LOGICAL("long", "timestamp-millis"), "'1969-12-31T23:59:59.999000-0000'",
         "'1969-12-31T23:59:59.999Z'"},
        {LOGICAL("long", "timestamp-millis"), "'2026-03-04T09:30:00.0001Z'",
         "$ (timestamp-millis) has more digits after the second than the type holds"},
        {LOGICAL("long", "timestamp-micros"), "'2026-03-04T09:30:00'",
         "$ (timestamp-micros) has no time zone"},
        {LOGICAL("long", "local-timestamp-millis"), "'2026-03-04T09:30Z'",
         "$ (local-timestamp-millis) has a time zone, which the type would drop"},
        {LOGICAL("long", "timestamp-nanos"), "'9999-01-01T00:00Z'",
         "$ (timestamp-nanos) is out of range"},
        {LOGICAL("long", "timestamp-millis"), "9223372036854775807", "9223372036854775807"},
        {LOGICAL("int", "date"), "'2026-02-29'", "$ (date) is not like 2026-03-04"},
        {LOGICAL("int", "time-millis"), "'09:30'", "'09:30:00.000'"},
    };
    assert_cases(cases, G_N_ELEMENTS(cases));
}

static void test_unions_defaults_and_paths(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"['long','string']", "'12'", "'12'"},
        {"['int','double']", "1.5", "1.5"},
        {"['null','int']", "true", "$ (union) is a boolean"},
        {"['null','int']", "1.5", "$ (int) is not a whole number"},
        {"['int','long']", "1.5", "$ fits no branch of its union"},
        {RECORD("{'name':'a','type':'bytes','default':'\\u00ff'}"), "{}", "{'a':'/w=='}"},
        {RECORD("{'name':'a','type':['null','int']}"), "{}", "$.a is missing, and has no default"},
        {RECORD("{'name':'a','type':'int'}"), "{'a':1,'\\u0061':2}", "$.a is given twice"},
        {"{'type':'map','values':'bytes'}", "{'private':'?'}", "$.* (bytes) is not base64"},
        {"{'type':'enum','name':'E','symbols':['A']}", "'a'", "$ (enum) is none of the symbols"},
        {RECORD("{'name':'a','type':'Other'}"), "{}", "type \"Other\" is not defined"},
    };
    assert_cases(cases, G_N_ELEMENTS(cases));
}

static void test_endless_work_is_refused(void **state G_GNUC_UNUSED)
{
    g_autofree char *endless = round_trip(RECORD("{'name':'a','type':'R','default':{}}"), "{}");
    assert_true(g_str_has_suffix(endless, "is nested deeper than 100 levels"));

    g_autoptr(GString) nested = g_string_new("1");
    for (int i = 0; i < 45; i++)
        g_string_append_c(g_string_prepend(nested, "{'a':"), '}');
    g_autofree char *forking = round_trip(RECORD("{'name':'a','type':['R','R']}"), nested->str);
    assert_true(g_str_has_suffix(forking, "takes too long to match with the unions and defaults"));

    GUARD(avro_schemas_free) struct avro_schemas *schemas = avro_schemas_new();
    g_autoptr(GString) out = g_string_new(NULL);
    struct error err;
    const struct avro_schema *nulls =
        avro_schemas_add(schemas, slice_of("{\"type\":\"array\",\"items\":\"null\"}"), &err);
    assert_false(avro_decode(nulls, slice_of("\xfe\xff\xff\xff\xff\x7f"), out, &err));
    assert_non_null(strstr(err.text, "would be too large as JSON"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_number_is_rounded),
        cmocka_unit_test(test_times_are_neither_guessed_nor_cut),
        cmocka_unit_test(test_unions_defaults_and_paths),
        cmocka_unit_test(test_endless_work_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
