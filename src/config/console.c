#include "config/console.h"

#include "config/observe.h"

#define FIELD(name) offsetof(struct console_config, name)

static const struct option options[] = {
    {"listen", OPTION_TEXT, FIELD(listen), "127.0.0.1:9188",
     "`host:port` where `walpost console` listens, written as in `http.listen`."},
    {"url", OPTION_TEXT, FIELD(url), "",
     "The address that people open, such as `https://ops.example.com/walpost/`, where that is a "
     "proxy's or has a host name. Other names and origins are refused."},
    {"token", OPTION_TEXT, FIELD(token), "",
     "The login that may look and act. Without it, each start makes one and prints it in a link.",
     .secret = true},
    {"read_token", OPTION_TEXT, FIELD(read_token), "", "A login that may only look.",
     .secret = true},
    {"payloads", OPTION_CHOICE, FIELD(payloads), "show",
     "`hide` keeps payloads, replies and events' error texts out of the pages and the API.",
     .choices = "show|hide"},
    {0},
};

GUri *console_public_url(const struct console_config *console)
{
    if (!console->url || !g_regex_match_simple("^https?://[^/?#@\\s]+(/[\\w.~-]+)*/?\\z",
                                               console->url, G_REGEX_RAW, 0))
        return NULL;
    return g_uri_parse(console->url, G_URI_FLAGS_NONE, NULL);
}

static bool check_token(const char *key, const char *token, struct error *err)
{
    if (!token || g_regex_match_simple("^[!-~]+\\z", token, G_REGEX_RAW, 0))
        return true;
    error_set(err, ERROR_CONFIG, "console.%s has a blank or a character that is not ASCII", key);
    return FAIL_HINT(err, "`openssl rand -hex 32` makes a good one");
}

static bool check(const struct config *config G_GNUC_UNUSED, const void *values, struct error *err)
{
    const struct console_config *console = values;
    if (!listen_check("console.listen", console->listen ? console->listen : "", 9188, err) ||
        !check_token("token", console->token, err) ||
        !check_token("read_token", console->read_token, err))
        return false;
    if (console->token && g_strcmp0(console->token, console->read_token) == 0)
        return FAIL(err, ERROR_CONFIG, "console.read_token is the same as console.token");
    g_autoptr(GUri) url = console_public_url(console);
    if (url || !console->url)
        return true;
    error_set(err, ERROR_CONFIG, "console.url is not the address of a page");
    return FAIL_HINT(err, "write it like https://ops.example.com/walpost/, with no login or query");
}

const struct section console_section = {
    "console", "The web console. In a folder of pipelines, this section belongs in common.ini.",
    options, check};
