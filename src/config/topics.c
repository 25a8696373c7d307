#include "config/topics.h"

#include "config/config.h"

#define FIELD(name) offsetof(struct topics_config, name)
#define SETTING_NAME "[a-z][a-z0-9_.-]*"

static const struct option options[] = {
    {"create", OPTION_BOOL, FIELD(create), "false",
     "Whether the relay creates a topic that does not exist when its first event comes. Topics "
     "that exist are never changed."},
    {"partitions", OPTION_NUMBER, FIELD(partitions), "0",
     "The partitions of a new topic. 0 is the brokers' default.", .most = 100000},
    {"replication_factor", OPTION_NUMBER, FIELD(replication_factor), "0",
     "The replicas of a new topic. 0 is the brokers' default.", .most = 10000},
    {"settings", OPTION_TEXT, FIELD(settings), "",
     "Kafka's settings for a new topic, such as `min.insync.replicas=2`, comma separated."},
    {0},
};

char **topics_settings(const struct topics_config *topics)
{
    /* A comma may be part of a value, as in cleanup.policy=compact,delete. */
    g_auto(GStrv) entries = g_regex_split_simple(",?\\s*\\n|,(?=\\s*" SETTING_NAME "\\s*=)",
                                                 topics->settings ? topics->settings : "", 0, 0);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (char **entry = entries; *entry; entry++) {
        if (!*g_strstrip(*entry))
            continue;
        g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);
        for (char **part = parts; *part; part++)
            g_strstrip(*part);
        g_autofree char *joined = g_strjoinv("=", parts);
        g_strv_builder_add(builder, joined);
    }
    return g_strv_builder_end(builder);
}

static bool check(const struct config *config, const void *values, struct error *err)
{
    if (config_is_set(config, "topics", NULL) && !config_is_set(config, "topics", "create")) {
        error_set(err, ERROR_CONFIG, "[topics] has no effect without topics.create");
        return FAIL_HINT(err, "add create = true");
    }
    g_auto(GStrv) settings = topics_settings(values);
    for (char **setting = settings; *setting; setting++) {
        if (g_regex_match_simple("^" SETTING_NAME "=", *setting, 0, 0))
            continue;
        error_set(err, ERROR_CONFIG, "topics.settings: \"%s\" is not of the form NAME=VALUE",
                  *setting);
        return FAIL_HINT(err, "write it as in retention.ms=604800000");
    }
    return true;
}

const struct section topics_section = {"topics", "Topics that the relay creates.", options, check};
