#include "config/java.h"
#include "import/producer.h"
#include "import/steps.h"

#define OAUTH "sasl.oauthbearer."

/* A JAAS entry, which holds the options of a login. */
struct login {
    struct property place;
    const char *entry; /* NULL where there is none */
};

static bool is_reference(const char *entry)
{
    return entry && g_regex_match_simple("^\\$\\{[^}]*\\}$", entry, 0, 0);
}

/* Returns NULL also where the whole entry is a reference, and so cannot be read now. */
static const char *visible_option(struct draft *draft, struct login login, const char *name)
{
    g_autofree char *value = login.entry ? java_jaas_option(login.entry, name) : NULL;
    return value ? draft_printf(draft, "%s", value) : NULL;
}

static const char *required_option(struct draft *draft, struct login login, const char *name)
{
    if (is_reference(login.entry))
        return draft_printf(draft, "${jaas:%s:%s", name, login.entry + strlen("${"));
    return visible_option(draft, login, name);
}

static void import_password(struct draft *draft, struct login login)
{
    if (!login.entry) {
        draft_refuse(draft, WORKER, "producer.sasl.jaas.config",
                     "it is missing; copy the entry from the JVM's JAAS file to it");
        return;
    }
    const char *user = required_option(draft, login, "username");
    const char *password = required_option(draft, login, "password");
    if (!user || !password || visible_option(draft, login, "tokenauth"))
        draft_refuse(draft, login.place.owner, login.place.key,
                     "walpost takes a username and a password, and no delegation token");
    draft_set(draft, "kafka.sasl.username", user);
    draft_set(draft, "kafka.sasl.password", password);
}

static void import_aws(struct draft *draft, struct login login)
{
    draft_set(draft, "kafka.auth", "aws_iam");
    if (visible_option(draft, login, "awsRoleArn") ||
        visible_option(draft, login, "awsProfileName"))
        draft_warn(draft, login.place.owner, login.place.key,
                   "its role or profile is not carried over; give walpost those credentials "
                   "through AWS's environment variables, such as AWS_PROFILE");
}

/* Kafka 4.1 has properties for what older versions, and Strimzi's library, keep in the entry. */
static const char *oauth_option(struct draft *draft, struct login login, const char *property,
                                const char *kafka_name, const char *strimzi_name)
{
    const char *value = producer_take(draft, draft_printf(draft, OAUTH "%s", property));
    if (!value && kafka_name)
        value = visible_option(draft, login, kafka_name);
    return value ? value : visible_option(draft, login, strimzi_name);
}

/* Confluent Cloud is told its cluster and identity pool in such options. */
static void import_extensions(struct draft *draft, struct login login)
{
    enum {
        MAX_EXTENSIONS = 20
    };
    g_autoptr(GRegex) extension = g_regex_new("\\bextension_([A-Za-z]+)\\s*=", 0, 0, NULL);
    g_auto(GStrv) parts = g_regex_split_full(extension, login.entry ? login.entry : "", -1, 0, 0,
                                             MAX_EXTENSIONS, NULL);
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 1; parts[0] && parts[i]; i += 2) {
        const char *value =
            visible_option(draft, login, draft_printf(draft, "extension_%s", parts[i]));
        if (value)
            g_string_append_printf(list, "%s%s=%s", list->len ? "," : "", parts[i], value);
    }
    draft_set(draft, "kafka." OAUTH "extensions", list->len ? list->str : NULL);
}

static void import_oauth(struct draft *draft, struct login login)
{
    const char *url =
        oauth_option(draft, login, "token.endpoint.url", NULL, "oauth.token.endpoint.uri");
    const char *id =
        oauth_option(draft, login, "client.credentials.client.id", "clientId", "oauth.client.id");
    const char *secret = oauth_option(draft, login, "client.credentials.client.secret",
                                      "clientSecret", "oauth.client.secret");
    const char *scope = oauth_option(draft, login, "scope", "scope", "oauth.scope");
    import_extensions(draft, login);
    if (url && g_str_has_prefix(url, "file:")) {
        g_autofree char *path = g_filename_from_uri(url, NULL, NULL);
        draft_set(draft, "kafka.token_file", path ? path : url + strlen("file:"));
        return;
    }
    id = id ? id : required_option(draft, login, "clientId");
    secret = secret ? secret : required_option(draft, login, "clientSecret");
    if (!url || !id || !secret) {
        draft_refuse(draft, login.place.owner, login.place.key,
                     "walpost takes a token endpoint, a client id and a secret; for another source "
                     "of tokens, import with PLAINTEXT and set kafka.token_command");
        return;
    }
    draft_set(draft, "kafka." OAUTH "method", "oidc");
    draft_set(draft, "kafka." OAUTH "token.endpoint.url", url);
    draft_set(draft, "kafka." OAUTH "client.id", id);
    draft_set(draft, "kafka." OAUTH "client.secret", secret);
    draft_set(draft, "kafka." OAUTH "scope", scope);
    if (is_reference(login.entry) || visible_option(draft, login, "oauth.audience"))
        draft_warn(draft, login.place.owner, login.place.key,
                   "check that [kafka] has this entry's scope, audience and extensions, if the "
                   "login needs any");
}

void import_sasl(struct draft *draft)
{
    struct property mechanism = producer_find(draft, "sasl.mechanism");
    if (!draft_peek(draft, mechanism.owner, mechanism.key))
        draft_refuse(draft, WORKER, "producer.sasl.mechanism",
                     "it is unset, which means Kerberos; import with PLAINTEXT and write the "
                     "sasl.kerberos properties of [kafka] yourself");
    const char *name =
        draft_take_choice(draft, mechanism.owner, mechanism.key,
                          "PLAIN|SCRAM-SHA-256|SCRAM-SHA-512|OAUTHBEARER|AWS_MSK_IAM");
    struct login login = {producer_find(draft, "sasl.jaas.config")};
    login.entry = draft_take(draft, login.place.owner, login.place.key);
    if (!name)
        return;
    bool is_oauth = strcmp(name, "OAUTHBEARER") == 0;
    const char *handler =
        is_oauth ? producer_take(draft, "sasl.login.callback.handler.class") : NULL;
    if (strcmp(name, "AWS_MSK_IAM") == 0 || (handler && strstr(handler, ".msk.auth.iam."))) {
        import_aws(draft, login);
        return;
    }
    draft_set(draft, "kafka.sasl.mechanism", name);
    if (is_oauth)
        import_oauth(draft, login);
    else
        import_password(draft, login);
}
