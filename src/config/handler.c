#include "config/handler.h"

#include "base/text.h"
#include "config/config.h"
#include "config/settings.h"

#include <string.h>

#define FIELD(name) offsetof(struct handler_config, name)
#define DAY_MS (24 * 3600 * 1000LL)

static const struct option options[] = {
    {"types", OPTION_LIST, FIELD(types), "*",
     "Globs, comma separated. An event goes to the first handler that matches its type."},
    {"kind", OPTION_CHOICE, FIELD(kind), "sql",
     "A SQL function, a webhook, an e-mail, or a worker of the application's.",
     .choices = "sql|http|smtp|worker"},
    {"fan_out", OPTION_BOOL, FIELD(fan_out), "false",
     "The handler gets every event that matches, besides the first match, with attempts, order and "
     "dead letters of its own."},
    {"order", OPTION_CHOICE, FIELD(order), "key",
     "With `none`, its events neither wait for others of their key nor hold them back.",
     .choices = "key|none"},
    {"max_attempts", OPTION_NUMBER, FIELD(max_attempts), "0",
     "Replaces `inbox.max_attempts` where it is set.", .most = 1000000000},
    {"retry_delay", OPTION_DURATION, FIELD(retry_delay_ms), "0",
     "Replaces `inbox.retry_delay` where it is set.", .most = 365 * DAY_MS},
    {"retry_max_delay", OPTION_DURATION, FIELD(retry_max_delay_ms), "0",
     "Replaces `inbox.retry_max_delay` where it is set.", .most = 365 * DAY_MS},
    {"rate_limit", OPTION_TEXT, FIELD(rate_limit), "",
     "The most attempts that all processes together start, as `10/s`, `600/m`, `1000/h` or "
     "`5/10s`."},
    {"retry_after_limit", OPTION_DURATION, FIELD(retry_after_limit_ms), "1d",
     "http: for this long after an event first drew a 429 or 503 with `Retry-After`, such answers "
     "cost it no attempt.",
     .most = 365 * DAY_MS},
    {"timeout", OPTION_DURATION, FIELD(timeout_ms), "30s",
     "sql, http, smtp: an attempt that takes longer has failed.", .least = 1, .most = DAY_MS},
    {"concurrency", OPTION_NUMBER, FIELD(concurrency), "0",
     "http, smtp: how many calls one process has under way at once. 0 is 256 for http and 4 for "
     "smtp.",
     .most = 10000},
    {"function", OPTION_TEXT, FIELD(function), "",
     "sql: the function, named as in SQL. Its one argument is the inbox row, or an array of them."},
    {"url", OPTION_TEXT, FIELD(url), "",
     "http: an `http://` or `https://` URL, whose path and query may hold fields. smtp: the "
     "server, as `smtp://HOST:PORT` or `smtps://HOST:PORT`.",
     .secret = true},
    {"username", OPTION_TEXT, FIELD(username), "",
     "http: the user of Basic authentication. smtp: the login."},
    {"password", OPTION_TEXT, FIELD(password), "", "http, smtp: the password of `username`.",
     .secret = true},
    {"ca", OPTION_TEXT, FIELD(ca), "",
     "http, smtp: PEM certificates to trust instead of the system's.", .from_file = true},
    {"body", OPTION_TEXT, FIELD(body), "",
     "http, smtp: the body's template. Without one, http sends the payload as it is.",
     .from_file = true},
    {"content_type", OPTION_TEXT, FIELD(content_type), "",
     "The body's type, which decides how fields are escaped. http: any, `application/json` unless "
     "set. smtp: `text/plain` unless set, or `text/html`."},
    {"secret", OPTION_TEXT, FIELD(secret), "",
     "http: signing secrets (`whsec_...`), comma separated or one a line. Each signs every "
     "request. Without one, requests are not signed.",
     .secret = true},
    {"headers", OPTION_TEXT, FIELD(headers), "",
     "http: extra headers as `Name: template`, comma separated or one a line.", .secret = true},
    {"dead_on", OPTION_LIST, FIELD(dead_on), "410",
     "http: the statuses that make an event dead at once, comma separated."},
    {"oauth_url", OPTION_TEXT, FIELD(oauth_url), "",
     "http: the token endpoint of an OAuth 2 login."},
    {"oauth_client_id", OPTION_TEXT, FIELD(oauth_client_id), "",
     "http: the client of the client-credentials grant."},
    {"oauth_client_secret", OPTION_TEXT, FIELD(oauth_client_secret), "",
     "http: the secret of `oauth_client_id`.", .secret = true},
    {"oauth_scope", OPTION_TEXT, FIELD(oauth_scope), "",
     "http: the scopes to ask for, with spaces between them."},
    {"oauth_audience", OPTION_TEXT, FIELD(oauth_audience), "",
     "http: the `audience` of the token request, for servers that need one."},
    {"oauth_service_account", OPTION_TEXT, FIELD(oauth_service_account), "",
     "http: a service account's JSON key, for the signed-JWT grant.", .secret = true},
    {"from", OPTION_TEXT, FIELD(from), "", "smtp: the sender, as `address` or `Name <address>`."},
    {"to", OPTION_TEXT, FIELD(to), "",
     "smtp: the recipients, comma separated. A field gives a name or one address."},
    {"cc", OPTION_TEXT, FIELD(cc), "", "smtp: further recipients, written like `to`."},
    {"bcc", OPTION_TEXT, FIELD(bcc), "",
     "smtp: recipients that no header names, written like `to`."},
    {"reply_to", OPTION_TEXT, FIELD(reply_to), "", "smtp: where replies go, written like `to`."},
    {"subject", OPTION_TEXT, FIELD(subject), "", "smtp: the subject's template."},
    {"html", OPTION_TEXT, FIELD(html), "",
     "smtp: the template of an HTML part, sent beside `body` or alone.", .from_file = true},
    {"attachments", OPTION_LIST, FIELD(attachments), "",
     "smtp: comma separated, each as `NAME: file PATH`, `NAME: template PATH` or `NAME: base64 "
     "{field}`."},
    {"starttls", OPTION_CHOICE, FIELD(starttls), "auto",
     "smtp: `auto` requires STARTTLS for a login, and otherwise uses it where the server offers "
     "it.",
     .choices = "auto|required|off"},
    {0},
};

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define COMMON_KEYS "types", "kind", "fan_out", "order", "rate_limit", RETRY_KEYS
#define RETRY_KEYS "max_attempts", "retry_delay", "retry_max_delay"
#define REMOTE_KEYS                                                                                \
    "timeout", "concurrency", "url", "username", "password", "ca", "body", "content_type"
#define OAUTH_KEYS                                                                                 \
    "oauth_url", "oauth_client_id", "oauth_client_secret", "oauth_scope", "oauth_audience",        \
        "oauth_service_account"

static const struct handler_traits kinds[] = {
    [HANDLER_SQL] = {"sql", .calls_function = true,
                     .takes = KEYS(COMMON_KEYS, "timeout", "function"), .needs = KEYS("function")},
    [HANDLER_HTTP] = {"http", .is_remote = true,
                      .takes = KEYS(COMMON_KEYS, REMOTE_KEYS, OAUTH_KEYS, "secret", "headers",
                                    "dead_on", "retry_after_limit"),
                      .needs = KEYS("url")},
    [HANDLER_SMTP] = {"smtp", .is_remote = true,
                      .takes = KEYS(COMMON_KEYS, REMOTE_KEYS, "from", "to", "cc", "bcc", "reply_to",
                                    "subject", "html", "attachments", "starttls"),
                      .needs = KEYS("url", "from", "to", "subject")},
    [HANDLER_WORKER] = {"worker", .is_claimed = true, .takes = KEYS(COMMON_KEYS),
                        .needs = KEYS("kind")},
};

const struct handler_traits *handler_traits(const struct handler_config *handler)
{
    return &kinds[handler->kind];
}

struct retries handler_retries(const struct config *config, const struct handler_config *handler)
{
    const struct inbox_config *inbox = &config->inbox;
    struct retries retries = {inbox->max_attempts, inbox->retry_delay_ms,
                              inbox->retry_max_delay_ms};
    if (handler->max_attempts)
        retries.max_attempts = handler->max_attempts;
    if (handler->retry_delay_ms) {
        retries.delay_ms = handler->retry_delay_ms;
        /* A limit that was not written for this handler does not cut its first delay short. */
        retries.max_delay_ms = MAX(retries.max_delay_ms, retries.delay_ms);
    }
    if (handler->retry_max_delay_ms)
        retries.max_delay_ms = handler->retry_max_delay_ms;
    return retries;
}

/* Text that is no rate gives a count of 0. */
struct rate handler_rate(const struct handler_config *handler)
{
    g_auto(GStrv) parts = g_strsplit(handler->rate_limit ? handler->rate_limit : "", "/", 2);
    gint64 count = 0;
    if (g_strv_length(parts) != 2 ||
        !g_ascii_string_to_signed(text_trim(parts[0]), 10, 1, 1000000, &count, NULL))
        return (struct rate){0};
    const char *unit = text_trim(parts[1]);
    g_autofree char *period = g_strconcat(g_ascii_isdigit(*unit) ? "" : "1", unit, NULL);
    int64_t period_ms = 0;
    if (!duration_parse(period, &period_ms) || period_ms < 100 || period_ms > DAY_MS)
        return (struct rate){0};
    return (struct rate){count, period_ms};
}

const struct handler_config *handler_named(const struct config *config, const char *name,
                                           struct error *err)
{
    struct suggestion near = {.word = name};
    for (guint i = 0; i < config->handlers->len; i++) {
        const struct handler_config *handler = config->handlers->pdata[i];
        if (strcmp(handler->name, name) == 0)
            return handler;
        suggestion_offer(&near, handler->name);
    }
    error_set(err, ERROR_CONFIG, "there is no [handler %s] in the configuration", name);
    if (near.best)
        error_hint(err, "did you mean %s?", near.best);
    return NULL;
}

/* Whether the glob `wide` matches every type that the glob `narrow` does. It is matched against the
 * text of `narrow`, in which only a star can stand for a star. */
static bool glob_covers(const char *wide, const char *narrow)
{
    const char *after_star = NULL;
    const char *resume = NULL;
    while (*narrow) {
        if (*wide == '*') {
            after_star = ++wide;
            resume = narrow;
        } else if (*wide && *narrow != '*' &&
                   (*wide == '?' || g_utf8_get_char(wide) == g_utf8_get_char(narrow))) {
            wide = g_utf8_next_char(wide);
            narrow = g_utf8_next_char(narrow);
        } else if (after_star) {
            wide = after_star;
            narrow = resume = g_utf8_next_char(resume);
        } else {
            return false;
        }
    }
    return wide[strspn(wide, "*")] == '\0';
}

static const struct handler_config *
find_shadow(const struct config *config, const struct handler_config *handler, const char *glob)
{
    for (guint i = 0; config->handlers->pdata[i] != handler; i++) {
        const struct handler_config *earlier = config->handlers->pdata[i];
        for (char **wide = earlier->types; !earlier->fan_out && *wide; wide++) {
            if (glob_covers(*wide, glob))
                return earlier;
        }
    }
    return NULL;
}

bool handler_check_reachable(const struct config *config, const struct handler_config *handler,
                             struct error *err)
{
    const struct handler_config *shadow = NULL;
    for (char **glob = handler->types; !handler->fan_out && *glob; glob++) {
        shadow = find_shadow(config, handler, *glob);
        if (!shadow)
            break;
    }
    if (!shadow)
        return true;
    error_set(err, ERROR_CONFIG,
              "[handler %s] never runs, because [handler %s] comes first and takes its events",
              handler->name, shadow->name);
    return FAIL_HINT(err,
                     "move it up, narrow the other's types, or give it fan_out = true to run both");
}

static bool check_option(const struct handler_traits *kind, const char *key,
                         const struct setting *setting, struct error *err)
{
    bool has_value = setting && *setting->value;
    if (!has_value && g_strv_contains(kind->needs, key))
        return FAIL(err, ERROR_CONFIG, "kind = %s needs the option %s", kind->name, key);
    if (!setting)
        return true;
    if (has_value && !g_strv_contains(kind->takes, key)) {
        error_set(err, ERROR_CONFIG, "kind = %s takes no %s", kind->name, key);
        if (kind->is_claimed && g_strv_contains(KEYS("timeout", "concurrency"), key))
            return FAIL_HINT(err, "a worker chooses its own lease and concurrency");
        return FAIL_HINT(err, strcmp(key, "concurrency") == 0 ? "set inbox.workers instead"
                                                              : "remove it, or set another kind");
    }
    /* An empty variable must not turn signing off, or send the whole payload. */
    if (!has_value && g_strv_contains(KEYS("secret", "body", "html", "ca"), key))
        return FAIL(err, ERROR_CONFIG, "%s is set but empty", key);
    /* Other tools read a 0 here as "for ever" or "at once". */
    if (has_value && g_strv_contains(KEYS(RETRY_KEYS), key) &&
        g_ascii_strtoll(setting->value, NULL, 10) == 0) {
        error_set(err, ERROR_CONFIG, "%s cannot be 0", key);
        return FAIL_HINT(err, "leave it out to use inbox.%s", key);
    }
    return true;
}

static bool check(const struct config *config, const void *values, struct error *err)
{
    const struct handler_config *handler = values;
    g_autofree char *section = g_strconcat(HANDLER_PREFIX, handler->name, NULL);
    if (handler->url && !config_is_set(config, section, "kind"))
        return FAIL(err, ERROR_CONFIG, "a url needs kind = http or kind = smtp");
    for (const struct option *option = options; option->key; option++) {
        const struct setting *setting = settings_find(config->settings, section, option->key);
        if (!check_option(handler_traits(handler), option->key, setting, err))
            return false;
    }
    if (!handler->types[0])
        return FAIL(err, ERROR_CONFIG, "types cannot be empty");
    if (handler->password && !handler->username)
        return FAIL(err, ERROR_CONFIG, "password needs a username");
    if (handler->rate_limit && handler_rate(handler).count == 0) {
        error_set(err, ERROR_CONFIG, "rate_limit: \"%s\" is not a rate", handler->rate_limit);
        return FAIL_HINT(
            err,
            "write 1 to 1000000 attempts and a period of 100ms to 1d, as 10/s, 600/m or 5/10s");
    }
    return true;
}

const struct section handler_section = {"handler", "What runs on an inbox event.", options, check};
