#include "inbox/handlers/message/signature.h"
#include "inbox/handlers/message/webhook.h"
#include "samples.h"

static struct webhook_request *build(struct handler_config config, const char *payload,
                                     struct error *err)
{
    config.url = config.url ? config.url : "http://localhost/hooks";
    struct fields fields = {.id = slice_of("e1"), .payload = slice_of(payload)};
    GUARD(webhook_free) struct webhook *webhook = webhook_new(&config, err);
    return webhook ? webhook_build(webhook, &fields, 1700000000, err) : NULL;
}

static void expect_refusal(struct handler_config config, const char *payload, enum error_kind kind,
                           const char *part)
{
    struct error err;
    assert_null(build(config, payload, &err));
    assert_error(err, kind, part);
}

static char *sign(const char *secrets)
{
    struct error err;
    g_autoptr(GPtrArray) keys = signature_keys(secrets, &err);
    GString *out = g_string_new(NULL);
    signature_append(out, keys, slice_of("e1"), "1700000000", slice_of("{}"));
    return g_string_free(out, FALSE);
}

/* printf 'e1.1700000000.{}' | openssl dgst -sha256 -hmac KEY -binary | base64 */
#define BY_FIRST "v1,bSi8S/q2yaYW1O4EyY9zFW1HnW15Nata31FNoR91SW4="
#define BY_NEXT "v1,UxRzlrTzZxlXk42JmnmN8bo2OZ6NyFjkxbD873VLdAA="

static void test_each_secret_signs(void **state G_GNUC_UNUSED)
{
    g_autofree char *one = sign("whsec_Zmlyc3Q=");
    g_autofree char *two = sign("whsec_bmV4dA==, whsec_Zmlyc3Q=\n");
    g_autofree char *bare = sign("bmV4dA Zmlyc3Q");
    assert_string_equal(one, BY_FIRST);
    assert_string_equal(two, BY_NEXT " " BY_FIRST);
    assert_string_equal(bare, two);
}

static void test_malformed_secret_is_refused_unquoted(void **state G_GNUC_UNUSED)
{
    const char *secrets[] = {"whsec_", ",", "whsec_hush!", "whsk_hush", "whsec_hush whsec_hushh"};
    for (size_t i = 0; i < G_N_ELEMENTS(secrets); i++) {
        struct error err;
        assert_null(signature_keys(secrets[i], &err));
        assert_error(err, ERROR_CONFIG, "base64");
        assert_null(strstr(err.text, "hush"));
    }
}

static void test_headers_part_at_lines_and_before_names(void **state G_GNUC_UNUSED)
{
    struct handler_config config = {
        .secret = "whsec_Zmlyc3Q=",
        .headers = "Accept: a/b, c/d, X-Id: {id}\n\n  Link: http://a, http://b\nX-Empty: {key|}"};
    struct error err;
    GUARD(webhook_request_free) struct webhook_request *request = build(config, "{}", &err);
    g_ptr_array_add(request->headers, NULL);
    g_autofree char *lines = g_strjoinv("\n", (char **)request->headers->pdata);
    assert_string_equal(lines, "Accept: a/b, c/d\nX-Id: e1\nLink: http://a, http://b\nX-Empty;\n"
                               "Content-Type: application/json\nwebhook-id: e1\n"
                               "webhook-timestamp: 1700000000\nwebhook-signature: " BY_FIRST);
}

static void test_malformed_and_reserved_headers_are_refused(void **state G_GNUC_UNUSED)
{
    char *cases[][2] = {{"Bearer abc", "Name: value"},    {"{id}: x", "Name: value"},
                        {"A: b\rC: d", "Name: value"},    {"Webhook-Id: x", "Webhook-Id"},
                        {"Content-Length: 1", "-Length"}, {"Host: {key}", "Host"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_refusal((struct handler_config){.headers = cases[i][0]}, "", ERROR_CONFIG,
                       cases[i][1]);
}

static void test_field_cannot_stand_before_the_path(void **state G_GNUC_UNUSED)
{
    char *urls[] = {"{payload}",           "http://{key}/",           "http://localhost{key}",
                    "http:///{key}/hooks", "http://localhost:{key}/", "http://{key}@localhost/"};
    for (size_t i = 0; i < G_N_ELEMENTS(urls); i++)
        expect_refusal((struct handler_config){.url = urls[i]}, "", ERROR_CONFIG,
                       "only in the path");
}

static void test_field_cannot_leave_its_path(void **state G_GNUC_UNUSED)
{
    struct handler_config config = {.url = "http://localhost/users/{payload}?notify"};
    expect_refusal(config, "..", ERROR_BAD_EVENT, "in the path");
    expect_refusal(config, ".", ERROR_BAD_EVENT, "in the path");
    g_autofree char *long_text = g_strnfill(9000, 'x');
    expect_refusal(config, long_text, ERROR_BAD_EVENT, "longer than 8192");
}

static void test_any_text_keeps_host_path_and_headers(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    struct handler_config config = {.url = "http://localhost/to/x{payload}?q={payload}",
                                    .headers = "X-Text: x{payload}"};
    for (int round = 0; round < SAMPLE_ROUNDS / 4; round++) {
        g_autofree char *text = sample_text(random, 20);
        struct error err;
        GUARD(webhook_request_free) struct webhook_request *request = build(config, text, &err);
        g_autoptr(GUri) uri = g_uri_parse(request->url->str, G_URI_FLAGS_ENCODED, NULL);
        g_autofree char *segment =
            g_uri_unescape_string(g_uri_get_path(uri) + strlen("/to/x"), NULL);
        assert_string_equal(g_uri_get_host(uri), "localhost");
        assert_null(strchr(g_uri_get_path(uri) + strlen("/to/"), '/'));
        assert_string_equal(segment, text);
        assert_null(strpbrk(request->headers->pdata[0], "\r\n"));
        assert_string_equal(request->body->str, text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_secret_signs),
        cmocka_unit_test(test_malformed_secret_is_refused_unquoted),
        cmocka_unit_test(test_headers_part_at_lines_and_before_names),
        cmocka_unit_test(test_malformed_and_reserved_headers_are_refused),
        cmocka_unit_test(test_field_cannot_stand_before_the_path),
        cmocka_unit_test(test_field_cannot_leave_its_path),
        cmocka_unit_test(test_any_text_keeps_host_path_and_headers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
