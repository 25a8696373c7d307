#include "decoder_fixture.h"
#include "samples.h"

static struct decoder *decoder;
static GString *message, *row;

static int set_up(void **state G_GNUC_UNUSED)
{
    decoder = pgoutput_new(&one_table);
    message = g_string_new(NULL);
    row = g_string_new(NULL);
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    decoder->free(decoder);
    g_string_free(message, TRUE);
    g_string_free(row, TRUE);
    return 0;
}

static void put(uint64_t number, int bytes)
{
    while (bytes--)
        g_string_append_c(message, (char)(number >> 8 * bytes));
}

static void put_string(const char *text)
{
    g_string_append_len(message, text, (gssize)strlen(text) + 1);
}

static struct change decode_message(void)
{
    return decode_copy(decoder, (struct slice){message->str, message->len}, row);
}

/* Names and values have | between them. */
static void describe(uint32_t oid, const char *names)
{
    g_auto(GStrv) columns = g_strsplit(names, "|", -1);
    g_string_assign(message, "R");
    put(oid, 4);
    put_string("any");
    put_string("name");
    put('d', 1);
    put(g_strv_length(columns), 2);
    for (char **name = columns; *name; name++) {
        put(0, 1);
        put_string(*name);
        put(25ULL << 32 | UINT32_MAX, 8);
    }
    assert_int_equal(decode_message().kind, CHANGE_NONE);
}

static struct change insert(uint32_t oid, const char *values)
{
    g_auto(GStrv) columns = g_strsplit(values, "|", -1);
    g_string_assign(message, "I");
    put(oid, 4);
    put('N', 1);
    put(g_strv_length(columns), 2);
    for (char **value = columns; *value; value++) {
        put(**value == '~' ? 'n' : 't', 1);
        if (**value != '~') {
            put(strlen(*value), 4);
            g_string_append(message, *value);
        }
    }
    return decode_message();
}

static void expect_row(uint32_t oid, const char *values, const char *expected)
{
    assert_int_equal(insert(oid, values).kind, CHANGE_INSERT);
    assert_string_equal(row->str, expected);
}

static void assert_every_cut_is_malformed(void)
{
    while (message->len > 0) {
        g_string_truncate(message, message->len - 1);
        assert_int_equal(decode_message().kind, CHANGE_MALFORMED);
    }
}

static void test_begin_gives_the_commits_start_and_commit_its_end(void **state G_GNUC_UNUSED)
{
    g_string_assign(message, "B");
    put(0x100000020, 8);
    put(5, 8);
    put(4000000000, 4);
    struct change change = decode_message();
    assert_int_equal(change.kind, CHANGE_BEGIN);
    assert_int_equal(change.lsn, 0x100000020);
    assert_int_equal(change.commit_us, 946684800000005);
    assert_int_equal(change.xid, 4000000000);
    assert_every_cut_is_malformed();

    g_string_assign(message, "C");
    put(0, 1);
    put(0x100000020, 8);
    put(0x100000050, 8);
    put(5, 8);
    change = decode_message();
    assert_int_equal(change.kind, CHANGE_COMMIT);
    assert_int_equal(change.lsn, 0x100000050);
}

static void test_null_differs_from_empty_and_nothing_lingers(void **state G_GNUC_UNUSED)
{
    describe(TABLE_OID, "id|payload|k\"y|raw");
    expect_row(TABLE_OID, "1|🙂|k|\\x00", "1|🙂|k|\\x00");
    expect_row(TABLE_OID, "2||~|~", "2||~|~");
}

static void test_each_partition_has_its_own_order_of_columns(void **state G_GNUC_UNUSED)
{
    describe(TABLE_OID, "id|payload|k\"y|raw");
    describe(PARTITION_OID, "raw|k\"y|payload|id");
    expect_row(PARTITION_OID, "r|k|p|1", "1|p|k|r");
    expect_row(TABLE_OID, "1|p|k|r", "1|p|k|r");
}

static void test_columns_may_be_added_dropped_or_renamed(void **state G_GNUC_UNUSED)
{
    describe(TABLE_OID, "id|payload");
    expect_row(TABLE_OID, "1|p", "1|p|~|~");
    describe(TABLE_OID, "gone|id|payload|k\"y|raw");
    expect_row(TABLE_OID, "g|1|p|k|r", "1|p|k|r");
    describe(TABLE_OID, "id|body|k\"y|raw");
    expect_row(TABLE_OID, "1|p|k|r", "1|p|k|r");
}

static void test_row_without_a_required_column_is_named(void **state G_GNUC_UNUSED)
{
    describe(TABLE_OID, "id|raw");
    struct change change = insert(TABLE_OID, "1|r");
    assert_int_equal(change.kind, CHANGE_INCOMPLETE);
    assert_string_equal(change.table->lacking, "payload");
}

static void test_other_tables_and_other_changes_are_passed_over(void **state G_GNUC_UNUSED)
{
    describe(99, "id|payload");
    assert_int_equal(insert(99, "1|p").kind, CHANGE_NONE);
    for (const char *kind = "UDTOYM"; *kind; kind++)
        assert_int_equal(decode_copy(decoder, (struct slice){kind, 1}, row).kind, CHANGE_NONE);
}

static void test_what_cannot_be_read_is_never_passed_over(void **state G_GNUC_UNUSED)
{
    assert_int_equal(insert(TABLE_OID, "1|p").kind, CHANGE_MALFORMED);
    describe(TABLE_OID, "id|payload");
    assert_every_cut_is_malformed();
    describe(TABLE_OID, "id|payload");
    assert_int_equal(insert(TABLE_OID, "1|p|k").kind, CHANGE_MALFORMED);
    expect_row(TABLE_OID, "1|p", "1|p|~|~");
    assert_every_cut_is_malformed();
    /* The start of a transaction that is still open. */
    assert_int_equal(decode_copy(decoder, slice_of("S12341"), row).kind, CHANGE_MALFORMED);
}

static void test_options_quote_the_publication_and_ask_for_no_streaming(void **state G_GNUC_UNUSED)
{
    g_autofree char *options = g_strjoinv(" ", decoder->options);
    assert_string_equal(options, "proto_version 1 publication_names \"My \"\"pub\"\"\"");
}

static void test_each_of_many_tables_is_told_apart_by_its_oid(void **state G_GNUC_UNUSED)
{
    decoder->free(decoder);
    decoder = pgoutput_new(&many_tables);
    describe(20, "x|y");
    describe(21, "x|y");
    describe(22, "z");
    assert_int_equal(insert(21, "1|2").table->index, 1);
    expect_row(20, "1|2", "1|2");
    expect_row(21, "1|2", "2|1");

    struct change other = insert(22, "3");
    assert_int_equal(other.kind, CHANGE_OTHER);
    assert_string_equal(other.table->schema, "any");
    assert_string_equal(other.table->columns[0], "z");
    assert_string_equal(row->str, "3");
}

static void test_logical_message_is_given_only_where_asked_for(void **state G_GNUC_UNUSED)
{
    g_string_assign(message, "M");
    put(1, 1);
    put(0x100000020, 8);
    put_string("prefix");
    put(3, 4);
    g_string_append_len(message, "a\0b", 3);
    assert_int_equal(decode_message().kind, CHANGE_NONE);

    decoder->free(decoder);
    decoder = pgoutput_new(&with_messages);
    struct change change = decoder->decode(decoder, (struct slice){message->str, message->len});
    assert_int_equal(change.kind, CHANGE_MESSAGE);
    assert_int_equal(change.lsn, 0x100000020);
    assert_true(change.message->is_transactional);
    assert_true(slice_is(change.message->prefix, "prefix"));
    assert_true(slice_equal(change.message->content, (struct slice){"a\0b", 3}));
    assert_every_cut_is_malformed();
}

#define decoder_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        decoder_test(test_begin_gives_the_commits_start_and_commit_its_end),
        decoder_test(test_null_differs_from_empty_and_nothing_lingers),
        decoder_test(test_each_partition_has_its_own_order_of_columns),
        decoder_test(test_columns_may_be_added_dropped_or_renamed),
        decoder_test(test_row_without_a_required_column_is_named),
        decoder_test(test_other_tables_and_other_changes_are_passed_over),
        decoder_test(test_what_cannot_be_read_is_never_passed_over),
        decoder_test(test_each_of_many_tables_is_told_apart_by_its_oid),
        decoder_test(test_logical_message_is_given_only_where_asked_for),
        decoder_test(test_options_quote_the_publication_and_ask_for_no_streaming),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
