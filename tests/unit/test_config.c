#include "config/config.h"
#include "config/settings.h"
#include "samples.h"

#include <unistd.h>

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})

static char *temporary_file(const char *content)
{
    char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    assert_true(g_file_set_contents_full(path, content, -1, 0, 0600, NULL));
    return path;
}

static struct config *load(const char *text, char **environment, char **assignments,
                           struct error *err)
{
    g_autofree char *path = temporary_file(text);
    struct config *config = config_load(path, environment, assignments, err);
    unlink(path);
    return config;
}

static void test_defaults_need_no_file(void **state G_GNUC_UNUSED)
{
    struct error err;
    GUARD(config_free) struct config *config = config_load(NULL, NULL, NULL, &err);
    assert_string_equal(config->outbox.table, "public.outbox");
    assert_null(config->postgres.url);
    assert_int_equal(config->relay.stop_timeout_ms, 10000);
    assert_int_equal(config->replay.max_wal_bytes, 1 << 30);
    assert_false(config_uses_inbox(config));
}

static void test_set_beats_the_environment_which_beats_the_file(void **state G_GNUC_UNUSED)
{
    struct error err;
    GUARD(config_free)
    struct config *config =
        load("[relay]\nslot = file\npublication = file\nsource = file\n",
             WORDS("WALPOST_RELAY_PUBLICATION=env\n", "WALPOST_RELAY_SOURCE=env"),
             WORDS("relay.source=a=b"), &err);
    assert_string_equal(config->relay.slot, "file");
    assert_string_equal(config->relay.publication, "env");
    assert_string_equal(config->relay.source, "a=b");
}

static void test_file_saved_on_windows_reads_like_a_clean_one(void **state G_GNUC_UNUSED)
{
    struct error err;
    GUARD(config_free)
    struct config *config =
        load("\uFEFF; note\r\n[ Relay ] # note\r\n\r\n  Plugin\u00A0=\u00A0PgOutput \r\n"
             "\tSource: MiXed\r\n[OUTBOX]\u00A0\r\nallow_types = A,\u00A0B ,\r\n",
             NULL, NULL, &err);
    assert_int_equal(config->relay.plugin, PLUGIN_PGOUTPUT);
    assert_string_equal(config->relay.source, "MiXed");
    assert_true(
        g_strv_equal((const char **)config->outbox.allow_types, (const char *[]){"A", "B", NULL}));
}

static void test_long_value_with_comment_characters_is_kept_whole(void **state G_GNUC_UNUSED)
{
    g_autofree char *password = g_strdup_printf("x%5000s ; y # z", "x");
    g_autofree char *text = g_strconcat("[postgres]\npassword = ", password, NULL);
    struct error err;
    GUARD(config_free) struct config *config = load(text, NULL, NULL, &err);
    assert_string_equal(config->postgres.password, password);
}

static void test_twin_is_read_beside_the_file_and_trimmed(void **state G_GNUC_UNUSED)
{
    g_autofree char *path = temporary_file("\uFEFF pass word\r\n\r\n");
    g_autofree char *text =
        g_strconcat("[postgres]\npassword_file = ", strrchr(path, '/') + 1, NULL);
    g_autofree char *variable = g_strconcat("WALPOST_KAFKA_SASL_PASSWORD_FILE=", path, NULL);
    struct error err;
    GUARD(config_free) struct config *config = load(text, WORDS(variable), NULL, &err);
    unlink(path);
    assert_string_equal(config->postgres.password, "pass word");
    assert_string_equal(settings_find(config->settings, "kafka", "sasl.password")->value,
                        "pass word");
}

static void test_variables_reach_handlers_by_their_folded_name(void **state G_GNUC_UNUSED)
{
    struct error err;
    GUARD(config_free)
    struct config *config =
        load("[handler sms-out]\ntypes = *\nkind = http\nurl = http://localhost/\n",
             WORDS("WALPOST_HANDLER_SMS_OUT_CONTENT_TYPE=text/plain", "WALPOST_SERVICE_HOST=x",
                   "WALPOST_METRICS_PORT_9187_TCP_ADDR=x", "WALPOST_POSTGRES_PORT=tcp://x:1"),
             NULL, &err);
    assert_int_equal(config->handlers->len, 1);
    assert_string_equal(((struct handler_config *)config->handlers->pdata[0])->content_type,
                        "text/plain");
}

static void test_mistake_is_named_with_its_place_and_fix(void **state G_GNUC_UNUSED)
{
    const char *cases[][3] = {
        {"slot = a", "line 1: a key stands before any [section]", ""},
        {"[realy]\nslot = a", "unknown section [realy]", "[relay]"},
        {"[handler.mail]\nkind = smtp", "[handler.mail]", "[handler NAME]"},
        {"[relay]\n\nslto = a", "line 3: unknown option relay.slto", "relay.slot"},
        {"[relay]\nwindow = 1h", "unknown option relay.window", "replay.window"},
        {"[relay]\nslot_file = a", "unknown option relay.slot_file", ""},
        {"[relay]\nslot = a\nslot = b", "line 3: relay.slot is set twice", ""},
        {"[relay]\nslot", "line 2: expected [section] or key = value", ""},
        {"\n[relay] slot = a", "line 2: text follows the [section]", ""},
        {"[relay]\nplugin = pg", "is not one of auto|wal2json|pgoutput", ""},
        {"[relay]\nplugin = \"auto\"", "relay.plugin starts with a quote", "without quotes"},
        {"[outbox]\nstatus_pending = 'PENDING'", "starts with a quote", "without quotes"},
        {"[inbox]\ngroup = “billing”", "starts with a quote", "without quotes"},
        {"[outbox]\nallow_types = [A, B]", "no brackets", ""},
        {"[postgres]\nurl_file = /dev/null", "\"/dev/null\" is empty", "remove the option"},
        {"[relay]\nstop_timeout = 10", "relay.stop_timeout: \"10\" is not a duration", ""},
        {"[relay]\nstop_timeout = 10s ; short", "line 2: a comment follows", "line of its own"},
        {"[outbox]\nallow_types = A # ours", "line 2: a comment follows", "line of its own"},
        {"[outbox]\ntopic = orders # ours", "line 2: a comment follows", "line of its own"},
        {"[postgres]\nhost = db", "unknown option postgres.host", "postgres.url"},
        {"[postgres]\nurl = jdbc:postgresql://db/shop", "not a connection string", "jdbc:"},
        {"[postgres]\npassword = ${PASSWORD}", "write ${env:PASSWORD}", ""},
        {"[handler a]\nurl = http://localhost/", "needs kind = http", ""},
        {"[kafka]\nlinger.ms = 5s", "a number with no unit", ""},
        {"[kafka]\nbootstrap.servers = \"a:9092\"", "starts with a quote", ""},
        {"[kafka]\nacks = 1", "kafka.acks = 1 is refused", "remove it"},
        {"[kafka]\nbootstrap.server = a", "unknown option", "kafka.bootstrap.servers"},
        {"[postgres]\npassword_file = /no/such/file", "could not read \"/no/such/file\"", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err;
        assert_null(load(cases[i][0], NULL, NULL, &err));
        assert_error(err, ERROR_CONFIG, cases[i][1]);
        assert_contains(err.hint, cases[i][2]);
    }
}

static void test_mistake_in_a_variable_names_it(void **state G_GNUC_UNUSED)
{
    struct error err;
    assert_null(load("", WORDS("WALPOST_RELAY_SLTO=a"), NULL, &err));
    assert_error(err, ERROR_CONFIG, "WALPOST_RELAY_SLTO: unknown option");
    assert_null(load("", WORDS("WALPOST_POSTGRES_PORT=5433"), NULL, &err));
    assert_error(err, ERROR_CONFIG, "unknown option postgres.port");
    assert_null(load("", WORDS("WALPOST_URL=a"), NULL, &err));
    assert_error(err, ERROR_CONFIG, "expected WALPOST_<SECTION>_<KEY>");
    assert_null(load("", WORDS("WALPOST_RELAY_SOURCE=caf\xE9"), NULL, &err));
    assert_error(err, ERROR_CONFIG, "WALPOST_RELAY_SOURCE: relay.source is not UTF-8");
}

static void test_malformed_line_never_shows_its_secret(void **state G_GNUC_UNUSED)
{
    const char *texts[] = {"[postgres]\nurl = postgresql://app:hush@hush@db/shop",
                           "[postgres]\nurl = postgresql://app:hush/hush@db/shop",
                           "[postgres]\nurl = postgresql://app:hush%zz@db/shop",
                           "[postgres]\npassword hush",
                           "[postgres]\npassword hush==",
                           "[kafka]\nsasl.password hush=",
                           "[handler a]\nsecret = whsec_AAAA,\n  whsec_hush=="};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct error err;
        assert_null(load(texts[i], NULL, NULL, &err));
        assert_null(strstr(err.text, "hush"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults_need_no_file),
        cmocka_unit_test(test_set_beats_the_environment_which_beats_the_file),
        cmocka_unit_test(test_file_saved_on_windows_reads_like_a_clean_one),
        cmocka_unit_test(test_long_value_with_comment_characters_is_kept_whole),
        cmocka_unit_test(test_twin_is_read_beside_the_file_and_trimmed),
        cmocka_unit_test(test_variables_reach_handlers_by_their_folded_name),
        cmocka_unit_test(test_mistake_is_named_with_its_place_and_fix),
        cmocka_unit_test(test_mistake_in_a_variable_names_it),
        cmocka_unit_test(test_malformed_line_never_shows_its_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
