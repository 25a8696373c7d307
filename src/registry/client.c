#include "registry/client.h"

#include "base/json.h"
#include "base/text.h"
#include "config/rotation.h"
#include "login/http.h"

enum {
    TIMEOUT_MS = 3000,
    MAX_ANSWER_BYTES = 4 * AVRO_MAX_SCHEMA_BYTES,
    MAX_REFERENCES = 200,
    STATUS_OK = 200,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
};

struct registry_client {
    const struct config *original;
    struct config *reread; /* NULL until a file of [registry] has changed */
    int64_t revision;
    CURL *easy;
};

struct registry_client *registry_client_new(const struct config *config)
{
    http_start_libcurl();
    struct registry_client *client = g_new(struct registry_client, 1);
    *client = (struct registry_client){config, .easy = curl_easy_init()};
    return client;
}

void registry_client_free(struct registry_client *client)
{
    curl_easy_cleanup(client->easy);
    g_clear_pointer(&client->reread, config_free);
    g_free(client);
}

void registered_schema_free(struct registered_schema *schema)
{
    g_clear_pointer(&schema->avro_owner, avro_schemas_free);
    g_free(schema->text);
    g_free(schema);
}

static const char *format_name(enum schema_format format)
{
    return (const char *const[]){"none", "avro", "json_schema", "protobuf"}[format];
}

static const struct registry_config *current_options(struct registry_client *client,
                                                     struct error *err)
{
    int64_t revision = config_revision(client->original, "registry");
    if (revision != client->revision) {
        g_clear_pointer(&client->reread, config_free);
        if (!(client->reread = config_reread(client->original, err))) {
            err->kind = ERROR_TRANSIENT;
            return NULL;
        }
        client->revision = revision;
    }
    return &(client->reread ? client->reread : client->original)->registry;
}

static size_t take_bytes(char *data, size_t size, size_t count, void *context)
{
    GString *answer = g_string_append_len(context, data, (gssize)(size * count));
    return answer->len <= MAX_ANSWER_BYTES ? size * count : 0;
}

static void set_up(CURL *easy, const struct registry_config *options, const char *path,
                   GString *answer)
{
    g_autofree char *url = g_build_path("/", options->url, path, NULL);
    curl_easy_reset(easy);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, answer);
    if (options->username) {
        curl_easy_setopt(easy, CURLOPT_USERNAME, options->username);
        curl_easy_setopt(easy, CURLOPT_PASSWORD, options->password);
    }
    if (options->token) {
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, options->token);
    }
    if (options->ca) {
        struct curl_blob blob = {options->ca, strlen(options->ca), CURL_BLOB_COPY};
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &blob);
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
}

static int64_t number_in(struct slice object, const char *name)
{
    struct slice value = json_get(object, name);
    /* The text goes on to the object's end, where the conversion stops at the latest. */
    return json_type_of(value) == JSON_NUMBER ? g_ascii_strtoll(value.data, NULL, 10) : 0;
}

static char *text_in(struct slice object, const char *name)
{
    struct slice value = json_get(object, name);
    if (json_type_of(value) != JSON_STRING)
        return NULL;
    GString *text = g_string_new(NULL);
    json_append_unquoted(text, value);
    return g_string_free(text, FALSE);
}

/* A wrong URL or a proxy answers 404 too. Only the registry's own codes for a missing subject,
 * version or schema say something about the event. */
static bool explain_status(long status, struct slice body, struct error *err)
{
    int64_t code = number_in(body, "error_code");
    if (status == STATUS_NOT_FOUND && code >= 40401 && code <= 40403)
        return FAIL(err, ERROR_BAD_EVENT, "the registry does not have it");
    if (status == STATUS_OK)
        error_set(err, ERROR_TRANSIENT, "the registry's answer holds no schema");
    else
        error_set(err, ERROR_TRANSIENT, "the registry answered HTTP %ld", status);
    if (status == STATUS_UNAUTHORIZED || status == STATUS_FORBIDDEN)
        return FAIL_HINT(err, "check registry.username and password, or registry.token");
    return FAIL_HINT(err, "check registry.url; Apicurio's ends in /apis/ccompat/v6 or v7");
}

/* Sets `*object` to an answer that has a schema. It points into `answer`. */
static bool get(struct registry_client *client, const char *path, GString *answer,
                struct slice *object, struct error *err)
{
    const struct registry_config *options = current_options(client, err);
    if (!options)
        return false;
    set_up(client->easy, options, path, answer);
    CURLcode result = curl_easy_perform(client->easy);
    if (result != CURLE_OK) {
        error_set(err, ERROR_TRANSIENT, "could not reach the registry: %s",
                  curl_easy_strerror(result));
        return FAIL_HINT(err, "check registry.url and ca, and that the registry is up");
    }
    long status = 0;
    curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
    if (!json_read((struct slice){answer->str, answer->len}, object, err))
        *object = (struct slice){0};
    if (status != STATUS_OK || json_type_of(json_get(*object, "schema")) != JSON_STRING)
        return explain_status(status, *object, err);
    return true;
}

static char *version_path(const char *subject, int64_t version)
{
    g_autofree char *escaped = g_uri_escape_string(subject, NULL, FALSE);
    return g_strdup_printf("subjects/%s/versions/%s", escaped,
                           version > 0 ? number_text(version).text : "latest");
}

/* Adds the schemas that `object` refers to, and then its own. `seen` holds the paths fetched. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_REFERENCES */
static const struct avro_schema *add_avro(struct registry_client *client, struct slice object,
                                          struct avro_schemas *schemas, GHashTable *seen,
                                          struct error *err)
{
    for (struct json_items item = json_items(json_get(object, "references")); json_next(&item);) {
        g_autofree char *subject = text_in(item.value, "subject");
        g_autofree char *path =
            version_path(subject ? subject : "", number_in(item.value, "version"));
        if (!g_hash_table_add(seen, g_strdup(path)))
            continue;
        if (g_hash_table_size(seen) > MAX_REFERENCES) {
            error_set(err, ERROR_BAD_EVENT, "it refers to over %d schemas", MAX_REFERENCES);
            return NULL;
        }
        g_autoptr(GString) answer = g_string_new(NULL);
        struct slice referenced;
        if (!get(client, path, answer, &referenced, err) ||
            !add_avro(client, referenced, schemas, seen, err)) {
            error_prefix(err, "its reference to %.200s", path);
            return NULL;
        }
    }
    g_autofree char *text = text_in(object, "schema");
    return avro_schemas_add(schemas, slice_of(text), err);
}

static struct registered_schema *fetch(struct registry_client *client, const char *path,
                                       struct error *err)
{
    g_autoptr(GString) answer = g_string_new(NULL);
    struct slice object;
    if (!get(client, path, answer, &object, err))
        return NULL;
    GUARD(registered_schema_free)
    struct registered_schema *schema = g_new(struct registered_schema, 1);
    *schema =
        (struct registered_schema){(int32_t)number_in(object, "id"), number_in(object, "version"),
                                   SCHEMA_AVRO, text_in(object, "schema")};
    /* Confluent leaves the type out for Avro. */
    g_autofree char *type = text_in(object, "schemaType");
    if (type && strcmp(type, "AVRO") != 0) {
        schema->format = strcmp(type, "PROTOBUF") == 0 ? SCHEMA_PROTOBUF : SCHEMA_JSON;
        return g_steal_pointer(&schema);
    }
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    schema->avro_owner = avro_schemas_new();
    schema->avro = add_avro(client, object, schema->avro_owner, seen, err);
    return schema->avro ? g_steal_pointer(&schema) : NULL;
}

struct registered_schema *registry_fetch_subject(struct registry_client *client,
                                                 const char *subject, int64_t version,
                                                 enum schema_format format, struct error *err)
{
    g_autofree char *path = version_path(subject, version);
    struct registered_schema *schema = fetch(client, path, err);
    if (schema && schema->format != format) {
        error_set(err, ERROR_BAD_EVENT, "it holds %s, not %s", format_name(schema->format),
                  format_name(format));
        g_clear_pointer(&schema, registered_schema_free);
    }
    if (!schema && version > 0)
        error_prefix(err, "subject \"%.250s\" version %s", subject, number_text(version).text);
    else if (!schema)
        error_prefix(err, "subject \"%.250s\"", subject);
    return schema;
}

struct registered_schema *registry_fetch_id(struct registry_client *client, int32_t id,
                                            struct error *err)
{
    g_autofree char *path = g_strdup_printf("schemas/ids/%d", id);
    struct registered_schema *schema = fetch(client, path, err);
    if (schema)
        schema->id = id;
    else
        error_prefix(err, "schema %d", id);
    return schema;
}
