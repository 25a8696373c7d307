#include "config/registry.h"

#include "base/template.h"
#include "config/config.h"
#include "config/settings.h"

#define FIELD(name) offsetof(struct registry_config, name)

static const struct option options[] = {
    {"url", OPTION_TEXT, FIELD(url), "", "A registry that speaks Confluent's API.", .secret = true},
    {"username", OPTION_TEXT, FIELD(username), "", "The user of Basic authentication."},
    {"password", OPTION_TEXT, FIELD(password), "", "The password of `username`.", .secret = true},
    {"token", OPTION_TEXT, FIELD(token), "", "A bearer token, instead.", .secret = true},
    {"ca", OPTION_TEXT, FIELD(ca), "", "PEM certificates to trust instead of the system's.",
     .from_file = true},
    {"value_format", OPTION_CHOICE, FIELD(value.format), "avro", "What a record's value is.",
     .choices = "none|avro|json_schema|protobuf"},
    {"subject", OPTION_TEXT, FIELD(value.subject), "{topic}-value",
     "The subject that holds the value's schema. It may have `{topic}` and `{type}`."},
    {"version", OPTION_NUMBER, FIELD(value.version), "0",
     "That subject's version. 0 is the latest.", .most = G_MAXINT32},
    {"message", OPTION_TEXT, FIELD(message), "",
     "protobuf: the payload's message, such as `{type}` or `Order.Placed`. Empty is the schema's "
     "first."},
    {"key_format", OPTION_CHOICE, FIELD(key.format), "none", "What a record's key is.",
     .choices = "none|avro|json_schema"},
    {"key_subject", OPTION_TEXT, FIELD(key.subject), "{topic}-key", "As `subject`, for the key."},
    {"key_version", OPTION_NUMBER, FIELD(key.version), "0",
     "As `version`. The schema's id is part of the key, so a new version moves keys to other "
     "partitions.",
     .most = G_MAXINT32},
    {"topics", OPTION_LIST, FIELD(topics), "*",
     "Globs, comma separated. The records of other topics go as they are."},
    {"refresh", OPTION_DURATION, FIELD(refresh_ms), "1m",
     "How long the relay uses a subject's latest version before it asks for a newer one.",
     .least = 100},
    {0},
};

static bool check_template(const char *key, const char *text, struct error *err)
{
    struct template_part *parts = template_parse(text);
    bool ok = true;
    for (const struct template_part *part = parts; ok && part->field; part++) {
        if (strcmp(part->field, "topic") != 0 && strcmp(part->field, "type") != 0)
            ok = FAIL(err, ERROR_CONFIG, "registry.%s may have {topic} and {type}, but not {%s}",
                      key, part->field);
    }
    template_free(parts);
    return ok;
}

static bool check_connection(const struct registry_config *registry, struct error *err)
{
    if (!registry->url)
        return FAIL(err, ERROR_CONFIG, "[registry] needs a url");
    const char *scheme = g_uri_peek_scheme(registry->url);
    if (g_strcmp0(scheme, "http") != 0 && g_strcmp0(scheme, "https") != 0)
        return FAIL(err, ERROR_CONFIG, "registry.url must start with http:// or https://");
    if (strchr(registry->url, ','))
        return FAIL(err, ERROR_CONFIG, "registry.url takes one address, not a list");
    if (registry->password && !registry->username)
        return FAIL(err, ERROR_CONFIG, "registry.password needs a username");
    if (registry->token && registry->username)
        return FAIL(err, ERROR_CONFIG, "[registry] logs in by username or by token, not by both");
    if (registry->token && !g_regex_match_simple("^[!-~]+\\z", registry->token, G_REGEX_RAW, 0))
        return FAIL(err, ERROR_CONFIG, "registry.token must be one word of ASCII");
    if (registry->ca && !strstr(registry->ca, "CERTIFICATE-----")) {
        error_set(err, ERROR_CONFIG, "registry.ca holds no PEM certificate");
        return FAIL_HINT(err, "give the path of a PEM file as ca_file");
    }
    return true;
}

static bool has_only_defaults(const struct config *config)
{
    for (const struct option *option = options; option->key; option++) {
        const struct setting *setting = settings_find(config->settings, "registry", option->key);
        if (setting && *setting->value && strcmp(setting->value, option->fallback) != 0)
            return false;
    }
    return true;
}

static bool check(const struct config *config, const void *values, struct error *err)
{
    const struct registry_config *registry = values;
    if (has_only_defaults(config))
        return true;
    if (!check_connection(registry, err))
        return false;
    if (!registry->value.subject || !registry->key.subject || !registry->topics[0])
        return FAIL(err, ERROR_CONFIG, "registry.subject, key_subject and topics cannot be empty");
    if (registry->message && registry->value.format != SCHEMA_PROTOBUF)
        return FAIL(err, ERROR_CONFIG, "registry.message needs value_format = protobuf");
    return check_template("subject", registry->value.subject, err) &&
           check_template("key_subject", registry->key.subject, err) &&
           check_template("message", registry->message ? registry->message : "", err);
}

const struct section registry_section = {
    "registry", "A schema registry, for the relay's records and the inbox's.", options, check};
