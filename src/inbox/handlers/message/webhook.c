#include "inbox/handlers/message/webhook.h"

#include "base/text.h"
#include "inbox/handlers/message/render.h"
#include "inbox/handlers/message/signature.h"

#define HEADER_NAME "[A-Za-z0-9_.-]+"

enum {
    MOST_LINE_BYTES = 8192, /* of a URL or a header: what web servers commonly take */
};

struct webhook {
    struct render_part *url;
    GPtrArray *headers; /* of templates for whole lines */
    char *content_type;
    struct render_part *body;
    enum escape escape;
    GPtrArray *keys; /* NULL where requests are not signed */
};

static bool compile_url(struct webhook *webhook, const char *url, struct error *err)
{
    if (!(webhook->url = render_compile(url, ESCAPE_PERCENT, err)))
        return false;
    if (!webhook->url->field ||
        g_regex_match_simple("^[a-z]+://[^/?#]+[/?]", webhook->url->literal, G_REGEX_CASELESS, 0))
        return true;
    error_set(err, ERROR_CONFIG, "a field may stand only in the path or the query");
    return FAIL_HINT(err, "events never choose the host; write one handler for each host");
}

static bool check_header(const char *line, guint position, struct error *err)
{
    static const char own[] = "^(content-length|transfer-encoding|webhook-(id|timestamp|signature)|"
                              "content-type|host(?=:.*\\{))(?=:)";
    if (!g_regex_match_simple("^" HEADER_NAME ":[\\t\\P{Cc}]*$", line, 0, 0))
        return FAIL(err, ERROR_CONFIG, "entry %u is not of the form Name: value", position);
    if (!g_regex_match_simple(own, line, G_REGEX_CASELESS, 0))
        return true;
    error_set(err, ERROR_CONFIG, "walpost sets %.*s itself", (int)strcspn(line, ":"), line);
    if (g_ascii_strncasecmp(line, "content-type", strlen("content-type")) == 0)
        error_hint(err, "use the option content_type");
    return false;
}

static bool compile_headers(struct webhook *webhook, const char *text, struct error *err)
{
    /* A comma may also be part of a value, so it ends one only where a name and colon follow. */
    g_auto(GStrv) lines = g_regex_split_simple("\\n|,\\s*(?=" HEADER_NAME ":(?!//))", text, 0, 0);
    for (char **line = lines; *line; line++) {
        if (!*g_strstrip(*line))
            continue;
        if (!check_header(*line, webhook->headers->len + 1, err))
            return false;
        struct render_part *header = render_compile(*line, ESCAPE_LINE, err);
        if (!header)
            return false;
        g_ptr_array_add(webhook->headers, header);
    }
    return true;
}

static bool compile_body(struct webhook *webhook, const char *body, struct error *err)
{
    webhook->escape = body ? escape_for(webhook->content_type) : ESCAPE_NONE;
    webhook->body = render_compile(body ? body : "{payload}", webhook->escape, err);
    return webhook->body != NULL;
}

static bool compile(struct webhook *webhook, const struct handler_config *config, struct error *err)
{
    if (!compile_url(webhook, config->url, err))
        return FAIL_PREFIX(err, "url");
    if (config->headers && !compile_headers(webhook, config->headers, err))
        return FAIL_PREFIX(err, "headers");
    if (config->headers && (config->oauth_url || config->oauth_service_account) &&
        g_regex_match_simple("(^|[,\\n])\\s*authorization:", config->headers, G_REGEX_CASELESS, 0))
        return FAIL(err, ERROR_CONFIG, "headers has an Authorization, which OAuth sets too");
    if (!g_regex_match_simple("^[\\w.+-]+/[\\w.+-]+( *;[ -~]*)?\\z", webhook->content_type, 0, 0))
        return FAIL(err, ERROR_CONFIG, "content_type is not a media type, such as text/plain");
    if (!compile_body(webhook, config->body, err))
        return FAIL_PREFIX(err, "body");
    if (config->secret && !(webhook->keys = signature_keys(config->secret, err)))
        return FAIL_PREFIX(err, "secret");
    return true;
}

struct webhook *webhook_new(const struct handler_config *config, struct error *err)
{
    GUARD(webhook_free) struct webhook *webhook = g_new0(struct webhook, 1);
    webhook->headers = g_ptr_array_new_with_free_func((GDestroyNotify)render_free);
    webhook->content_type =
        g_strdup(config->content_type ? config->content_type : "application/json");
    return compile(webhook, config, err) ? g_steal_pointer(&webhook) : NULL;
}

void webhook_free(struct webhook *webhook)
{
    render_free(webhook->url);
    g_ptr_array_unref(webhook->headers);
    g_free(webhook->content_type);
    render_free(webhook->body);
    g_clear_pointer(&webhook->keys, g_ptr_array_unref);
    g_free(webhook);
}

/* Percent-encoding leaves dots alone, and servers read a segment of them as a step up or none. */
static bool has_dot_segment(const char *url)
{
    g_autofree char *path = g_strdup_printf("%.*s/", (int)strcspn(url, "?#"), url);
    return strstr(path, "/./") || strstr(path, "/../");
}

static bool build_url(const struct webhook *webhook, struct fields *fields, GString *url,
                      struct error *err)
{
    if (!render(webhook->url, ESCAPE_PERCENT, fields, url, err))
        return false;
    if (url->len > MOST_LINE_BYTES)
        return FAIL(err, ERROR_BAD_EVENT, "it is longer than %d bytes", MOST_LINE_BYTES);
    if (webhook->url->field && has_dot_segment(url->str))
        return FAIL(err, ERROR_BAD_EVENT, "a field puts . or .. in the path");
    return true;
}

static bool build_headers(const struct webhook *webhook, struct fields *fields, GPtrArray *headers,
                          struct error *err)
{
    for (guint i = 0; i < webhook->headers->len; i++) {
        g_autoptr(GString) line = g_string_new(NULL);
        if (!render(webhook->headers->pdata[i], ESCAPE_LINE, fields, line, err))
            return false;
        if (line->len > MOST_LINE_BYTES)
            return FAIL(err, ERROR_BAD_EVENT, "one is longer than %d bytes", MOST_LINE_BYTES);
        char *colon = strchr(g_strchomp(line->str), ':');
        if (!colon[1])
            *colon = ';';
        g_ptr_array_add(headers, g_strdup(line->str));
    }
    return true;
}

static bool has_header(const GPtrArray *headers, const char *name)
{
    for (guint i = 0; i < headers->len; i++) {
        const char *line = headers->pdata[i];
        if (strcspn(line, ":;") == strlen(name) &&
            g_ascii_strncasecmp(line, name, strlen(name)) == 0)
            return true;
    }
    return false;
}

/* CloudEvents puts ce_ before the name. A value that does not fit `pattern` is left out. */
static bool forward_header(struct fields *fields, const char *name, const char *pattern,
                           GPtrArray *headers)
{
    g_autofree char *prefixed = g_strconcat("ce_", name, NULL);
    g_autofree char *value = fields_header(fields, name);
    if (!value)
        value = fields_header(fields, prefixed);
    if (!value || has_header(headers, name) ||
        !g_regex_match_simple(pattern, value, G_REGEX_RAW, 0))
        return false;
    g_ptr_array_add(headers, g_strconcat(name, ": ", value, NULL));
    return true;
}

/* W3C Trace Context. */
static void add_trace_context(struct fields *fields, GPtrArray *headers)
{
    static const char parent[] =
        "^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{1,200})?\\z";
    struct slice all = fields->headers;
    if (!all.data || !memmem(all.data, all.size, "traceparent", strlen("traceparent")))
        return;
    if (forward_header(fields, "traceparent", parent, headers))
        forward_header(fields, "tracestate", "^[!-~][ -~]{0,1023}\\z", headers);
}

static void add_standard_headers(const struct webhook *webhook, struct webhook_request *request,
                                 struct slice id, int64_t now_unix_s)
{
    struct number_text timestamp = number_text(now_unix_s);
    g_ptr_array_add(request->headers, g_strconcat("Content-Type: ", webhook->content_type, NULL));
    g_ptr_array_add(request->headers, g_strdup_printf("webhook-id: %.*s", SLICE_ARGS(id)));
    g_ptr_array_add(request->headers, g_strconcat("webhook-timestamp: ", timestamp.text, NULL));
    if (!webhook->keys)
        return;
    GString *signature = g_string_new("webhook-signature: ");
    signature_append(signature, webhook->keys, id, timestamp.text,
                     (struct slice){request->body->str, request->body->len});
    g_ptr_array_add(request->headers, g_string_free(signature, FALSE));
}

static bool build(const struct webhook *webhook, struct fields *fields,
                  struct webhook_request *request, struct error *err)
{
    if (!build_url(webhook, fields, request->url, err))
        return FAIL_PREFIX(err, "url");
    if (!build_headers(webhook, fields, request->headers, err))
        return FAIL_PREFIX(err, "headers");
    add_trace_context(fields, request->headers);
    if (!render(webhook->body, webhook->escape, fields, request->body, err))
        return FAIL_PREFIX(err, "body");
    return true;
}

struct webhook_request *webhook_build(const struct webhook *webhook, struct fields *fields,
                                      int64_t now_unix_s, struct error *err)
{
    GUARD(webhook_request_free) struct webhook_request *request = g_new(struct webhook_request, 1);
    *request = (struct webhook_request){g_string_new(NULL), g_ptr_array_new_with_free_func(g_free),
                                        g_string_new(NULL)};
    if (!build(webhook, fields, request, err))
        return NULL;
    add_standard_headers(webhook, request, fields->id, now_unix_s);
    return g_steal_pointer(&request);
}

void webhook_request_free(struct webhook_request *request)
{
    g_string_free(request->url, TRUE);
    g_ptr_array_unref(request->headers);
    g_string_free(request->body, TRUE);
    g_free(request);
}
