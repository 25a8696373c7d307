#include "inbox/handlers/message/mail.h"
#include "inbox/handlers/message/mime.h"
#include "samples.h"

static const struct handler_config usual = {
    .from = "desk@example.com", .to = "ann@example.com", .subject = "Hello", .body = "Hi"};

static struct mail *build(struct handler_config config, const char *payload, struct error *err)
{
    struct fields fields = {.id = slice_of("e1"), .payload = slice_of(payload)};
    GUARD(mail_form_free) struct mail_form *form = mail_form_new(&config, NULL, err);
    return form ? mail_build(form, &fields, 1700000000, err) : NULL;
}

static struct mail *build_to(char *to, const char *payload, struct error *err)
{
    struct handler_config config = usual;
    config.to = to;
    return build(config, payload, err);
}

static void test_whole_message(void **state G_GNUC_UNUSED)
{
    struct handler_config config = {.from = "\"Desk, North\" <desk@example.com>",
                                    .to = "{payload.name} <{payload.to}>, log@example.com",
                                    .reply_to = "help@example.com",
                                    .subject = "For {payload.name}",
                                    .body = "Hi {payload.name} \n.\n1=1"};
    struct error err;
    GUARD(mail_free)
    struct mail *mail = build(config, "{\"name\": \"Zoë\", \"to\": \"z@bücher.example\"}", &err);
    g_autoptr(GString) text = mail_single_part(mail);
    assert_string_equal(text->str, "From: \"Desk, North\" <desk@example.com>\r\n"
                                   "To: =?UTF-8?B?Wm/Dqw==?=\r\n <z@xn--bcher-kva.example>,\r\n"
                                   " log@example.com\r\n"
                                   "Reply-To: help@example.com\r\n"
                                   "Subject: =?UTF-8?B?Rm9yIFpvw6s=?=\r\n"
                                   "Date: Tue, 14 Nov 2023 22:13:20 +0000\r\n"
                                   "Message-ID: <e1@example.com>\r\n"
                                   "Auto-Submitted: auto-generated\r\n"
                                   "MIME-Version: 1.0\r\n"
                                   "Content-Type: text/plain; charset=UTF-8\r\n"
                                   "Content-Transfer-Encoding: quoted-printable\r\n\r\n"
                                   "Hi Zo=C3=AB=20\r\n=2E\r\n1=3D1\r\n");
    assert_int_equal(mail->recipients->len, 2);
    assert_string_equal(mail->recipients->pdata[0], "z@xn--bcher-kva.example");
}

static void test_ordinary_addresses_are_taken(void **state G_GNUC_UNUSED)
{
    const char *addresses[] = {"o'neil+tag@a-b.example", "root@localhost", "zoë@example.com",
                               " A.B@Example.COM\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++) {
        struct error err;
        GUARD(mail_free) struct mail *mail = build_to("{payload}", addresses[i], &err);
        g_autofree char *expected = g_strstrip(g_strdup(addresses[i]));
        assert_string_equal(mail->recipients->pdata[0], expected);
    }
}

static void test_field_is_one_plain_address_or_a_bad_event(void **state G_GNUC_UNUSED)
{
    const char *values[] = {"",
                            "ann",
                            "@example.com",
                            "ann@",
                            "a..b@example.com",
                            "a@example.com,b@example.com",
                            "a@example.com b@example.com",
                            "Ann <a@example.com>",
                            "a@example.com>\\r\\nRCPT TO:<b@example.com",
                            "a@example.com\\u0000b",
                            "a@b@example.com",
                            "a@example.com\\uff0cb"};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        g_autofree char *payload = g_strdup_printf("{\"to\": \"%s\"}", values[i]);
        struct error err;
        assert_null(build_to("{payload.to}", payload, &err));
        assert_error(err, ERROR_BAD_EVENT, "to: {payload.to} does not give exactly one");
    }
}

static void test_malformed_address_template_is_refused(void **state G_GNUC_UNUSED)
{
    char *texts[] = {"ann", "Ann a@example.com", "Doe, Ann <a@example.com>", "<{key}",
                     "{key}; {id}"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct error err;
        assert_null(build_to(texts[i], "", &err));
        assert_error(err, ERROR_CONFIG, "is not a mail address");
    }
}

static void test_overlong_subject_is_a_bad_event(void **state G_GNUC_UNUSED)
{
    struct handler_config config = usual;
    config.subject = "{payload}";
    g_autofree char *text = g_strnfill(4097, 'x');
    struct error err;
    assert_null(build(config, text, &err));
    assert_error(err, ERROR_BAD_EVENT, "longer than 4096");
}

static void test_any_text_keeps_the_shape_of_the_message(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    struct handler_config config = usual;
    config.to = "{payload} <ann@example.com>";
    config.subject = config.body = "{payload}";
    for (int round = 0; round < SAMPLE_ROUNDS / 2; round++) {
        g_autofree char *text = sample_text(random, round % 2 ? 5 : 150);
        struct error err;
        GUARD(mail_free) struct mail *mail = build(config, text, &err);
        assert_int_equal(mail->recipients->len, 1);
        g_autoptr(GString) whole = mail_single_part(mail);
        assert_true(g_str_is_ascii(whole->str));

        g_auto(GStrv) lines = g_strsplit(whole->str, "\r\n", -1);
        int headers = 0;
        for (char **line = lines; **line; line++)
            headers += **line != ' ';
        assert_int_equal(headers, 9);
        for (char **line = lines; *line; line++)
            assert_true(strlen(*line) <= 76 && **line != '.' && !strpbrk(*line, "\r\n"));
    }
}

static char *decode_body(const char *at)
{
    GString *text = g_string_new(NULL);
    for (; *at; at += *at == '=' ? 3 : 1) {
        if (*at != '=')
            g_string_append_c(text, *at);
        else if (at[1] != '\r')
            g_string_append_c(text, g_ascii_xdigit_value(at[1]) * 16 + g_ascii_xdigit_value(at[2]));
    }
    return g_string_free(text, FALSE);
}

static void test_any_body_decodes_to_itself(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    g_autoptr(GRegex) line_break = g_regex_new("\r\n|\r|\n", 0, 0, NULL);
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        g_autofree char *sample = sample_text(random, 200);
        g_autofree char *text = g_strconcat(sample, "\n", NULL);
        g_autoptr(GString) encoded = g_string_new(NULL);
        mime_append_body(encoded, slice_of(text));
        g_autofree char *decoded = decode_body(encoded->str);
        g_autofree char *expected =
            g_regex_replace_literal(line_break, text, -1, 0, "\r\n", 0, NULL);
        assert_string_equal(decoded, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_whole_message),
        cmocka_unit_test(test_ordinary_addresses_are_taken),
        cmocka_unit_test(test_field_is_one_plain_address_or_a_bad_event),
        cmocka_unit_test(test_malformed_address_template_is_refused),
        cmocka_unit_test(test_overlong_subject_is_a_bad_event),
        cmocka_unit_test(test_any_text_keeps_the_shape_of_the_message),
        cmocka_unit_test(test_any_body_decodes_to_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
