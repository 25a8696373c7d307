#include "config/handler.h"

#include "config/config.h"
#include "config/settings.h"

#include <string.h>

#define FIELD(name) offsetof(struct handler_config, name)

static const struct option options[] = {
    {"types", OPTION_LIST, FIELD(types), "*",
     "Globs, comma separated. An event goes to the first handler that matches its type."},
    {"kind", OPTION_CHOICE, FIELD(kind), "sql", "A SQL function, a webhook or an e-mail.",
     .choices = "sql|http|smtp"},
    {"timeout", OPTION_DURATION, FIELD(timeout_ms), "30s",
     "An attempt that takes longer has failed.", .least = 1, .most = 24 * 3600 * 1000LL},
    {"concurrency", OPTION_NUMBER, FIELD(concurrency), "0",
     "http, smtp: how many calls one process has under way at once. 0 is 256 for http and 4 for "
     "smtp.",
     .most = 10000},
    {"function", OPTION_TEXT, FIELD(function), "",
     "sql: the function, named as in SQL. Its one argument is the inbox row."},
    {"url", OPTION_TEXT, FIELD(url), "",
     "http: an `http://` or `https://` URL, whose path and query may hold fields. smtp: the "
     "server, as `smtp://HOST:PORT` or `smtps://HOST:PORT`.",
     .from_file = true},
    {"username", OPTION_TEXT, FIELD(username), "",
     "http: the user of Basic authentication. smtp: the login."},
    {"password", OPTION_TEXT, FIELD(password), "", "http, smtp: the password of `username`.",
     .from_file = true},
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
     .from_file = true},
    {"headers", OPTION_TEXT, FIELD(headers), "",
     "http: extra headers as `Name: template`, comma separated or one a line.", .from_file = true},
    {"from", OPTION_TEXT, FIELD(from), "", "smtp: the sender, as `address` or `Name <address>`."},
    {"to", OPTION_TEXT, FIELD(to), "",
     "smtp: the recipients, comma separated. A field gives a name or one address."},
    {"reply_to", OPTION_TEXT, FIELD(reply_to), "", "smtp: where replies go, written like `to`."},
    {"subject", OPTION_TEXT, FIELD(subject), "", "smtp: the subject's template."},
    {"starttls", OPTION_CHOICE, FIELD(starttls), "auto",
     "smtp: `auto` requires STARTTLS for a login, and otherwise uses it where the server offers "
     "it.",
     .choices = "auto|required|off"},
    {0},
};

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define REMOTE_KEYS "concurrency", "url", "username", "password", "ca", "body", "content_type"

static const struct kind_rules {
    const char *name;
    const char *const *takes, *const *needs;
} kinds[] = {
    [HANDLER_SQL] = {"sql", KEYS("function"), KEYS("function")},
    [HANDLER_HTTP] = {"http", KEYS(REMOTE_KEYS, "secret", "headers"), KEYS("url")},
    [HANDLER_SMTP] = {"smtp", KEYS(REMOTE_KEYS, "from", "to", "reply_to", "subject", "starttls"),
                      KEYS("url", "from", "to", "subject", "body")},
};

static bool check_option(const struct kind_rules *kind, const char *key,
                         const struct setting *setting, struct error *err)
{
    bool has_value = setting && *setting->value;
    if (!has_value && g_strv_contains(kind->needs, key))
        return FAIL(err, ERROR_CONFIG, "kind = %s needs the option %s", kind->name, key);
    if (!setting || g_strv_contains(KEYS("types", "kind", "timeout"), key))
        return true;
    if (has_value && !g_strv_contains(kind->takes, key)) {
        error_set(err, ERROR_CONFIG, "kind = %s takes no %s", kind->name, key);
        return FAIL_HINT(err, strcmp(key, "concurrency") == 0 ? "set inbox.workers instead"
                                                              : "remove it, or set another kind");
    }
    /* An empty variable must not turn signing off, or send the whole payload. */
    if (!has_value && g_strv_contains(KEYS("secret", "body", "ca"), key))
        return FAIL(err, ERROR_CONFIG, "%s is set but empty", key);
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
        if (!check_option(&kinds[handler->kind], option->key, setting, err))
            return false;
    }
    if (!handler->types[0])
        return FAIL(err, ERROR_CONFIG, "types cannot be empty");
    if (handler->password && !handler->username)
        return FAIL(err, ERROR_CONFIG, "password needs a username");
    return true;
}

const struct section handler_section = {"handler", "What runs on an inbox event.", options, check};
