#include "decoder_fixture.h"
#include "samples.h"

#define COLUMN(name, value) "{'name':'" name "','value':" value "}"
#define INSERT(columns)                                                                            \
    "{'action':'I','xid':7,'lsn':'0/10','table':'Out.box','columns':[" columns "]}"
#define WITH_PAYLOAD(value) INSERT(COLUMN("id", "1") "," COLUMN("payload", value))
#define WITH_RAW(value)                                                                            \
    INSERT(COLUMN("raw", value) "," COLUMN("id", "1") "," COLUMN("payload", "null"))

static struct decoder *decoder;
static GString *row;

static int set_up(void **state G_GNUC_UNUSED)
{
    decoder = wal2json_new(&one_table);
    row = g_string_new(NULL);
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    decoder->free(decoder);
    g_string_free(row, TRUE);
    return 0;
}

/* ' stands for ". */
static struct change decode_text(const char *text)
{
    g_autofree char *message = g_strdelimit(g_strdup(text), "'", '"');
    return decode_copy(decoder, slice_of(message), row);
}

static void expect_row(const char *text, const char *expected)
{
    assert_int_equal(decode_text(text).kind, CHANGE_INSERT);
    assert_string_equal(row->str, expected);
}

static void test_begin_gives_the_commits_start_and_commit_its_end(void **state G_GNUC_UNUSED)
{
    struct change change =
        decode_text("{'action':'B','xid':4000000000,'timestamp':'2000-01-01 01:00:00.5+01',"
                    "'lsn':'1/20','nextlsn':'1/50'}");
    assert_int_equal(change.kind, CHANGE_BEGIN);
    assert_int_equal(change.lsn, 0x100000020);
    assert_int_equal(change.commit_us, 946684800500000);
    assert_int_equal(change.xid, 4000000000);

    change = decode_text("{'action':'C','xid':4000000000,'lsn':'1/20','nextlsn':'1/50'}");
    assert_int_equal(change.kind, CHANGE_COMMIT);
    assert_int_equal(change.lsn, 0x100000050);
}

static void test_values_are_as_postgresql_prints_them(void **state G_GNUC_UNUSED)
{
    expect_row(WITH_PAYLOAD("-12345678901234567890.10"), "1|-12345678901234567890.10|~|~");
    expect_row(WITH_PAYLOAD("true"), "1|t|~|~");
    expect_row(WITH_PAYLOAD("false"), "1|f|~|~");
    expect_row(WITH_PAYLOAD("null"), "1|~|~|~");
    expect_row(WITH_PAYLOAD("'null'"), "1|null|~|~");
    expect_row(WITH_PAYLOAD("''"), "1||~|~");
    expect_row(WITH_RAW("'00ff'"), "1|~|~|\\x00ff");
    expect_row(WITH_RAW("'\\\\x00ff'"), "1|~|~|\\x00ff");
    expect_row(WITH_RAW("''"), "1|~|~|\\x");
}

static void test_escapes_are_undone_in_values_and_names(void **state G_GNUC_UNUSED)
{
    expect_row(WITH_PAYLOAD("'\\'\\\\\\/\\b\\f\\n\\r\\t\\u0001'"), "1|\"\\/\b\f\n\r\t\1|~|~");
    expect_row(WITH_PAYLOAD("'\\u00e9\\ud83d\\ude42🙂\\ud83d!'"),
               "1|é🙂🙂\xef\xbf\xbd!|~|~");
    expect_row(
        INSERT(COLUMN("k\\'y", "'\\n'") "," COLUMN("id", "'\\t'") "," COLUMN("payload", "2")),
        "\t|2|\n|~");
}

static void test_any_text_comes_back_as_it_was_written(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < 300; round++) {
        g_autoptr(GString) written = g_string_new(NULL);
        g_autoptr(GString) expected = g_string_new("1|");
        /* One is larger than the buffer that the decoder keeps. */
        for (int left = round == 100 ? 400000 : g_rand_int_range(random, 0, 99); left > 0; left--) {
            char letter = (char)g_rand_int_range(random, 1, 128);
            g_string_append_c(expected, letter);
            if (g_ascii_isalnum(letter) || strchr("{}[]:,", letter))
                g_string_append_c(written, letter);
            else
                g_string_append_printf(written, "\\u%04x", letter);
        }
        g_autofree char *message = g_strdup_printf(WITH_PAYLOAD("'%s'"), written->str);
        expect_row(message, g_string_append(expected, "|~|~")->str);
    }
}

static void test_row_of_the_most_columns_that_a_table_can_have(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) columns = g_string_new(NULL);
    for (int i = 0; i < 1598; i++)
        g_string_append_printf(columns, COLUMN("c%d", "'x'") ",", i);
    g_autofree char *message =
        g_strdup_printf(INSERT("%s" COLUMN("id", "1") "," COLUMN("payload", "2")), columns->str);
    expect_row(message, "1|2|~|~");
}

static void test_row_without_a_required_column_is_named(void **state G_GNUC_UNUSED)
{
    struct change change = decode_text(INSERT(COLUMN("id", "1") "," COLUMN("raw", "''")));
    assert_int_equal(change.kind, CHANGE_INCOMPLETE);
    assert_string_equal(change.table->lacking, "payload");
    assert_int_equal(decode_text(INSERT("")).kind, CHANGE_INCOMPLETE);
    expect_row(WITH_PAYLOAD("2"), "1|2|~|~");
}

static void test_logical_message_need_not_be_json(void **state G_GNUC_UNUSED)
{
    assert_int_equal(decode_text("{'action':'M','content':'\xff").kind, CHANGE_NONE);
}

static void test_what_cannot_be_read_is_never_passed_over(void **state G_GNUC_UNUSED)
{
    const char *messages[] = {
        "{'change':[]}",
        "{'action':'B','xid':7,'lsn':'1/20'}",
        "{'action':'C','lsn':'1/20'}",
        "{'action':'I'}",
        WITH_PAYLOAD("[1]"),
        WITH_PAYLOAD("{'a':1}"),
        WITH_PAYLOAD("'\\x41'"),
        WITH_PAYLOAD("'\\u12'"),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(messages); i++)
        assert_int_equal(decode_text(messages[i]).kind, CHANGE_MALFORMED);
    char whole[] = WITH_PAYLOAD("'text'");
    for (size_t size = strlen(whole); size-- > 0;) {
        whole[size] = '\0';
        assert_int_equal(decode_text(whole).kind, CHANGE_MALFORMED);
    }
}

static void test_options_escape_the_tables_name(void **state G_GNUC_UNUSED)
{
    g_autofree char *options = g_strjoinv("|", decoder->options);
    assert_non_null(strstr(options, "format-version|2|"));
    assert_non_null(strstr(options, "|add-tables|my\\ schema.Out\\.box|"));
}

#define INSERT_INTO(schema, table)                                                                 \
    "{'action':'I','schema':'" schema "','table':'" table                                          \
    "','columns':[" COLUMN("x", "1") "," COLUMN("y", "2") "]}"

static void test_each_of_many_tables_is_told_apart_by_its_name(void **state G_GNUC_UNUSED)
{
    struct decoder *usual = decoder;
    decoder = wal2json_new(&many_tables);
    g_autofree char *options = g_strjoinv("|", decoder->options);
    assert_non_null(strstr(options, "|add-tables|*.c,a.*|"));
    expect_row(INSERT_INTO("a.b", "c"), "1|2");
    expect_row(INSERT_INTO("\\u0061", "b.c"), "2|1");

    struct change other = decode_text(INSERT_INTO("new", "c"));
    assert_int_equal(other.kind, CHANGE_OTHER);
    assert_string_equal(other.table->schema, "new");
    assert_string_equal(other.table->name, "c");
    assert_string_equal(row->str, "1|2");
    decoder->free(decoder);
    decoder = usual;
}

static void test_logical_message_is_given_where_asked_for(void **state G_GNUC_UNUSED)
{
    struct decoder *usual = decoder;
    decoder = wal2json_new(&with_messages);
    struct change change =
        decode_text("{'action':'M','xid':null,'lsn':'0/10','transactional':false,"
                    "'prefix':'content','content':'\\'\xff\\n'}");
    assert_int_equal(change.kind, CHANGE_MESSAGE);
    assert_int_equal(change.lsn, 0x10);
    assert_false(change.message->is_transactional);
    assert_true(slice_is(change.message->prefix, "content"));
    assert_true(slice_is(change.message->content, "\"\xff\n"));
    assert_int_equal(decode_text("{'action':'M','lsn':'0/10','prefix':'p'}").kind,
                     CHANGE_MALFORMED);
    decoder->free(decoder);
    decoder = usual;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_begin_gives_the_commits_start_and_commit_its_end),
        cmocka_unit_test(test_values_are_as_postgresql_prints_them),
        cmocka_unit_test(test_escapes_are_undone_in_values_and_names),
        cmocka_unit_test(test_any_text_comes_back_as_it_was_written),
        cmocka_unit_test(test_row_of_the_most_columns_that_a_table_can_have),
        cmocka_unit_test(test_row_without_a_required_column_is_named),
        cmocka_unit_test(test_logical_message_need_not_be_json),
        cmocka_unit_test(test_logical_message_is_given_where_asked_for),
        cmocka_unit_test(test_what_cannot_be_read_is_never_passed_over),
        cmocka_unit_test(test_each_of_many_tables_is_told_apart_by_its_name),
        cmocka_unit_test(test_options_escape_the_tables_name),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
