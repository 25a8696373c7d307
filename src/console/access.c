#include "console/access.h"

#include "config/rotation.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdio.h>

#define BEARER "Bearer "

enum {
    SOUND_TOKEN_BYTES = 16
};

struct access {
    const struct config *config;
    struct config *rotated; /* with the tokens' files as they are now; NULL until one changes */
    int64_t revision;
    char *made_token; /* NULL where console.token is set */
    char *listen_host;
    uint16_t listen_port;
    GUri *url;    /* this and `origin` are NULL without console.url */
    char *origin; /* as a browser writes it */
    char *prefix;
};

static char *make_token(void)
{
    unsigned char random[32];
    if (RAND_bytes(random, sizeof random) != 1)
        g_error("the system gives no random numbers");
    return g_compute_checksum_for_data(G_CHECKSUM_SHA256, random, sizeof random);
}

static char *origin_of(GUri *url)
{
    const char *scheme = g_uri_get_scheme(url);
    int port = g_uri_get_port(url);
    bool is_usual = port == (g_str_equal(scheme, "https") ? 443 : 80);
    return g_uri_join(G_URI_FLAGS_NONE, scheme, NULL, g_uri_get_host(url), is_usual ? -1 : port, "",
                      NULL, NULL);
}

static bool is_loopback(const char *host)
{
    return g_ascii_strcasecmp(host, "localhost") == 0 || g_str_equal(host, "::1") ||
           (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host));
}

static bool is_every_address(const char *host)
{
    return g_str_equal(host, "0.0.0.0") || g_str_equal(host, "::");
}

static void warn_of_risks(const struct access *access)
{
    const struct console_config *console = &access->config->console;
    if ((console->token && strlen(console->token) < SOUND_TOKEN_BYTES) ||
        (console->read_token && strlen(console->read_token) < SOUND_TOKEN_BYTES))
        log_warning("a token of under %d characters can be guessed; `openssl rand -hex 32` makes a "
                    "good one",
                    SOUND_TOKEN_BYTES);
    if (!is_loopback(access->listen_host) &&
        !(console->url && g_str_has_prefix(console->url, "https:")))
        log_warning("tokens and events cross the network in the clear; put a TLS proxy in front, "
                    "and set console.url");
}

struct access *access_new(const struct config *config)
{
    struct access *access = g_new0(struct access, 1);
    access->config = config;
    if (!config->console.token) {
        access->made_token = make_token();
        log_hide(access->made_token);
    }
    access->listen_host = listen_split(config->console.listen, &access->listen_port);
    access->url = console_public_url(&config->console);
    access->origin = access->url ? origin_of(access->url) : NULL;
    access->prefix = g_strdup(access->url ? g_uri_get_path(access->url) : "");
    if (g_str_has_suffix(access->prefix, "/"))
        *strrchr(access->prefix, '/') = '\0';
    warn_of_risks(access);
    return access;
}

void access_free(struct access *access)
{
    g_clear_pointer(&access->rotated, config_free);
    g_clear_pointer(&access->url, g_uri_unref);
    g_free(access->made_token);
    g_free(access->listen_host);
    g_free(access->origin);
    g_free(access->prefix);
    g_free(access);
}

/* A browser sends the fragment to no server, so it reaches no log and no Referer. */
void access_print_link(const struct access *access)
{
    const char *host = is_every_address(access->listen_host) ? "localhost" : access->listen_host;
    g_autofree char *direct =
        g_uri_join(G_URI_FLAGS_NONE, "http", NULL, host, access->listen_port, "", NULL, NULL);
    (void)printf("%s%s/", access->origin ? access->origin : direct, access->prefix);
    if (access->made_token)
        (void)printf("#token=%s", access->made_token);
    (void)putchar('\n');
    (void)fflush(stdout);
}

const char *access_prefix(const struct access *access)
{
    return access->prefix;
}

static const char *header(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

/* Without the port, which a tunnel or a container changes. */
static char *host_of(struct evhttp_request *request)
{
    const char *host = evhttp_request_get_host(request);
    if (host && *host == '[' && g_str_has_suffix(host, "]"))
        return g_strndup(host + 1, strlen(host) - 2);
    return g_strdup(host ? host : "");
}

/* Whether the name leads here with no proxy. */
static bool is_own_host(const struct access *access, const char *host)
{
    return is_loopback(host) || g_ascii_strcasecmp(host, access->listen_host) == 0 ||
           (is_every_address(access->listen_host) && g_hostname_is_ip_address(host));
}

/* Any site can point a name of its own at this address, and is then the same origin to a browser.
 */
bool access_check_host(const struct access *access, struct evhttp_request *request,
                       struct error *err)
{
    g_autofree char *host = host_of(request);
    if (is_own_host(access, host) ||
        (access->url && g_ascii_strcasecmp(host, g_uri_get_host(access->url)) == 0))
        return true;
    error_set(err, ERROR_CONFIG, "the console does not answer for this host name");
    return FAIL_HINT(err, "set console.url to the address that people open");
}

static bool is_own_origin(const struct access *access, struct evhttp_request *request,
                          const char *origin)
{
    if (access->origin && g_ascii_strcasecmp(origin, access->origin) == 0)
        return true;
    g_autofree char *host = host_of(request);
    g_autofree char *direct = g_strconcat("http://", header(request, "Host"), NULL);
    return is_own_host(access, host) && g_ascii_strcasecmp(origin, direct) == 0;
}

/* A link from another site may open a page, since that has no data and no login. */
bool access_check_origin(const struct access *access, struct evhttp_request *request,
                         struct error *err)
{
    const char *origin = header(request, "Origin");
    const char *site = header(request, "Sec-Fetch-Site");
    bool is_foreign = site && g_str_has_suffix(site, "-site") &&
                      g_strcmp0(header(request, "Sec-Fetch-Mode"), "navigate") != 0;
    if (!is_foreign && (!origin || is_own_origin(access, request, origin)))
        return true;
    error_set(err, ERROR_CONFIG, "the console refuses requests from other origins");
    return FAIL_HINT(err, "behind a proxy, set console.url to the address that people open");
}

static const struct console_config *current_tokens(struct access *access)
{
    int64_t revision = config_revision(access->config, console_section.name);
    if (revision != access->revision) {
        access->revision = revision;
        struct error err;
        struct config *fresh = config_reread(access->config, &err);
        if (fresh) {
            g_clear_pointer(&access->rotated, config_free);
            access->rotated = fresh;
        } else {
            error_prefix(&err, "keeping the earlier tokens");
            log_failure(LOG_WARNING, &err);
        }
    }
    return access->rotated ? &access->rotated->console : &access->config->console;
}

/* Digests have one length, so the time taken tells nothing of the token. */
static bool is_token(const char *given, const char *token)
{
    if (!token)
        return false;
    unsigned char digests[2][SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)given, strlen(given), digests[0]);
    SHA256((const unsigned char *)token, strlen(token), digests[1]);
    return CRYPTO_memcmp(digests[0], digests[1], SHA256_DIGEST_LENGTH) == 0;
}

enum role access_role(struct access *access, struct evhttp_request *request)
{
    const char *login = header(request, "Authorization");
    if (!login || g_ascii_strncasecmp(login, BEARER, strlen(BEARER)) != 0)
        return ROLE_NONE;
    const char *given = login + strlen(BEARER);
    const struct console_config *tokens = current_tokens(access);
    if (is_token(given, access->made_token ? access->made_token : tokens->token))
        return ROLE_OPERATOR;
    return is_token(given, tokens->read_token) ? ROLE_READER : ROLE_NONE;
}
