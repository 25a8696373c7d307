/* Checks that the registry answers, and has a schema for the topics that the outbox's rows go to.
 */
#include "base/text.h"
#include "ops/doctor/doctor.h"
#include "registry/client.h"
#include "registry/serializer.h"

/* Returns whether the registry answered. */
static bool check_subject(struct doctor *doctor, struct registry_client *client,
                          const struct registry_part_config *part, const char *topic)
{
    if (part->format == SCHEMA_NONE || strstr(part->subject, "{type}"))
        return true;
    g_autofree char *subject = serializer_expand(part->subject, slice_of(topic), slice_of(""));
    struct error err;
    GUARD(registered_schema_free)
    struct registered_schema *schema =
        registry_fetch_subject(client, subject, part->version, part->format, &err);
    if (schema) {
        findings_ok(doctor->findings, "registry", "subject \"%s\" is at version %s", subject,
                    number_text(schema->version).text);
        return true;
    }
    if (err.kind == ERROR_BAD_EVENT)
        error_hint(&err, "register a schema, or leave topic \"%s\" out of registry.topics", topic);
    findings_add(doctor->findings, FINDING_FAILURE, "registry", &err);
    return err.kind == ERROR_BAD_EVENT;
}

void doctor_check_registry(struct doctor *doctor)
{
    const struct registry_config *options = &doctor->config->registry;
    GUARD(registry_client_free)
    struct registry_client *client = registry_client_new(doctor->config);
    struct error err;
    /* Any answer of the registry's own will do, also that it has no such subject. */
    GUARD(registered_schema_free)
    struct registered_schema *any = registry_fetch_subject(client, "walpost", 0, SCHEMA_AVRO, &err);
    if (!findings_judge(doctor->findings, "registry", any || err.kind == ERROR_BAD_EVENT, &err,
                        "it answers, and takes the login"))
        return;
    for (GTreeNode *node = g_tree_node_first(doctor->topics); node; node = g_tree_node_next(node)) {
        const char *topic = g_tree_node_key(node);
        if (globs_match(options->topics, slice_of(topic)) &&
            (!check_subject(doctor, client, &options->key, topic) ||
             !check_subject(doctor, client, &options->value, topic)))
            return;
    }
}
