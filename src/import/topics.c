#include "import/steps.h"

#define PREFIX "topic.creation."
#define DEFAULT_GROUP PREFIX "default."

/* Connect's -1 means the broker's default, which walpost uses when the option is unset. */
static void import_count(struct draft *draft, const char *key, const char *option)
{
    const char *value = draft_take(draft, CONNECTOR, key);
    if (!value || strcmp(value, "-1") == 0)
        return;
    if (g_ascii_string_to_signed(value, 10, 1, G_MAXINT32, NULL, NULL) || strstr(value, "${"))
        draft_set(draft, option, value);
    else
        draft_refuse(draft, CONNECTOR, key, "it must be a positive number, or -1");
}

static void import_settings(struct draft *draft)
{
    g_autoptr(GString) settings = g_string_new(NULL);
    g_autoptr(GList) keys = draft_leftovers_under(draft, CONNECTOR, DEFAULT_GROUP);
    for (const GList *key = keys; key; key = key->next) {
        const char *name = (char *)key->data + strlen(DEFAULT_GROUP);
        if (strcmp(name, "include") == 0 || strcmp(name, "exclude") == 0)
            draft_ignore(draft, CONNECTOR, key->data, "the default group holds every topic");
        else
            g_string_append_printf(settings, "%s%s=%s", settings->len ? ", " : "", name,
                                   draft_take(draft, CONNECTOR, key->data));
    }
    draft_set(draft, "topics.settings", settings->len ? settings->str : NULL);
}

static void ignore_rest(struct draft *draft, const char *why)
{
    g_autoptr(GList) keys = draft_leftovers_under(draft, CONNECTOR, PREFIX);
    for (const GList *key = keys; key; key = key->next)
        draft_ignore(draft, CONNECTOR, key->data, why);
}

void import_topic_creation(struct draft *draft)
{
    const char *enabled = draft_take_choice(draft, WORKER, PREFIX "enable", BOOLEAN_CHOICES);
    if (g_strcmp0(enabled, "false") == 0) {
        ignore_rest(draft, "the worker creates no topics");
        return;
    }
    g_autoptr(GList) defaults = draft_leftovers_under(draft, CONNECTOR, DEFAULT_GROUP);
    if (!defaults) {
        ignore_rest(draft, "Connect creates topics only with " DEFAULT_GROUP "partitions");
        return;
    }
    draft_set(draft, "topics.create", "true");
    import_count(draft, DEFAULT_GROUP "partitions", "topics.partitions");
    import_count(draft, DEFAULT_GROUP "replication.factor", "topics.replication_factor");
    import_settings(draft);
    const char *groups = draft_peek(draft, CONNECTOR, PREFIX "groups");
    if (groups && *groups)
        draft_warn(draft, CONNECTOR, PREFIX "groups",
                   "walpost creates every topic with the default group's settings; create the "
                   "topics of other groups first");
    ignore_rest(draft, "only the default group is carried over");
}
