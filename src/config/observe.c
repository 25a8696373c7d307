#include "config/observe.h"

static const struct option http_options[] = {
    {"listen", OPTION_TEXT, offsetof(struct http_config, listen), "",
     "`host:port` where `run`, `relay` and `inbox` serve /metrics, /healthz and /readyz, with no "
     "login. "
     "`:9187` is every IPv4 address, `[::1]:9187` an IPv6 one. Empty is off."},
    {"sample_interval", OPTION_DURATION, offsetof(struct http_config, sample_interval_ms), "10s",
     "How often lag, retained WAL, backlog and dead letters are read from the database.",
     .least = 100},
    {"stuck_after", OPTION_DURATION, offsetof(struct http_config, stuck_after_ms), "2m",
     "/healthz fails when a part's loop has not turned for this long.", .least = 1000},
    {0},
};

char *listen_split(const char *address, uint16_t *port)
{
    g_autoptr(GRegex) form =
        g_regex_new("^(?|\\[([\\w:.%]+)]|([\\w.-]*)):(\\d+)\\z", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(form, address, 0, &match))
        return NULL;
    g_autofree char *host = g_match_info_fetch(match, 1);
    g_autofree char *digits = g_match_info_fetch(match, 2);
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(digits, 10, 1, G_MAXUINT16, &number, NULL))
        return NULL;
    *port = (uint16_t)number;
    return g_strdup(*host ? host : "0.0.0.0");
}

bool listen_check(const char *option, const char *address, int usual_port, struct error *err)
{
    uint16_t port = 0;
    g_autofree char *host = listen_split(address, &port);
    if (host)
        return true;
    error_set(err, ERROR_CONFIG, "%s \"%s\" is not host:port", option, address);
    return FAIL_HINT(err, "write it like 127.0.0.1:%d, or :%d for every address", usual_port,
                     usual_port);
}

static bool check_http(const struct config *config G_GNUC_UNUSED, const void *values,
                       struct error *err)
{
    const struct http_config *http = values;
    return !http->listen || listen_check("http.listen", http->listen, 9187, err);
}

const struct section http_section = {"http", "Metrics and probes.", http_options, check_http};

static const struct option log_options[] = {
    {"level", OPTION_CHOICE, offsetof(struct log_config, level), "info",
     "The least level that is logged.", .choices = "debug|info|warning|error"},
    {"format", OPTION_CHOICE, offsetof(struct log_config, format), "text", "One line a message.",
     .choices = "text|json"},
    {0},
};

const struct section log_section = {"log", "The log, on standard error.", log_options, NULL};
