#include "import/steps.h"

#define PRODUCER "producer\\.(override\\.)?"
#define ROUTER "transforms\\.[^.]+\\."

enum action {
    IGNORE,
    WARN, /* ignored, but it needs a look before the cut-over */
    REFUSE,
};

/* The first rule that matches decides. */
static const struct rule {
    const char *keys;   /* a regular expression */
    const char *values; /* the same; NULL is any value */
    enum action action;
    const char *why;
} rules[] = {
    {PRODUCER "(partitioner\\.class|interceptor\\.classes)", ".+", REFUSE,
     "walpost runs no Java classes, and partitions as Java's default does"},
    {"producer\\.(key|value)\\.serializer", "(?!.*\\.(String|ByteArray)Serializer$).+", REFUSE,
     "walpost sends the converter's bytes as they are"},
    {"skipped\\.operations", "(.*[ ,])?c([ ,].*)?", REFUSE, "it skips the outbox's inserts"},
    {"provide\\.transaction\\.metadata", "true", REFUSE, "walpost writes no transaction topic"},
    {"(schema|field)\\.name\\.adjustment\\.mode|" ROUTER "field\\.name\\.adjustment\\.mode", "none",
     IGNORE},
    {"sanitize\\.field\\.names|include\\.schema\\.comments", "false", IGNORE},
    {"topic\\.naming\\.strategy", "io.debezium.schema.SchemaTopicNamingStrategy", IGNORE},
    {"snapshot\\.query\\.mode", "select_all", IGNORE},

    {"slot\\.drop\\.on\\.stop", "true", WARN,
     "stopping the connector drops its slot; run `walpost init` with another relay.slot and "
     "relay.backfill = none first, in place of `init --adopt`"},
    {"message\\.prefix\\..*", NULL, IGNORE, "no transform hands logical messages to the router"},
    {"heartbeat\\..*|topic\\.heartbeat\\..*", NULL, IGNORE,
     "walpost needs no heartbeats to release WAL, and sends none"},
    {"errors\\.tolerance|event\\.(processing|converting)\\.failure\\.handling\\.mode", NULL, IGNORE,
     "walpost parks an event that it cannot publish"},
    {ROUTER "(table|debezium)\\.op\\.invalid\\.behavior|tombstones\\.on\\.delete|"
            "skipped\\.operations|skip\\.messages\\.without\\.change",
     NULL, IGNORE, "updates and deletes are never published"},
    {ROUTER "table\\.field\\.event\\.(type|payload\\.id)|message\\.key\\.columns", NULL, IGNORE,
     "Debezium's router does not use it"},
    {ROUTER "tracing\\.(operation\\.name|with\\.context\\.field\\.only)", NULL, IGNORE,
     "walpost passes a tracing context on, but makes no spans"},
    {"publication\\.autocreate\\.mode|publish\\.via\\.partition\\.root|replica\\.identity\\..*|"
     "slot\\.(drop\\.on\\.stop|failover)",
     NULL, IGNORE, "the slot and the publication are taken as they are"},
    {"signal\\..*|notification\\..*|incremental\\.snapshot\\..*|read\\.only", NULL, IGNORE,
     "`walpost replay` publishes rows again"},
    {"(table|schema|database)\\.((in|ex)clude\\.list|whitelist|blacklist)|table\\.ignore\\.builtin",
     NULL, IGNORE, "the tables are named already"},

    {"tasks\\.max(\\.enforce)?|max\\.(batch|queue)\\..*|poll\\..*|queue\\..*|errors\\..*|"
     "retriable\\..*|offsets?\\..*|status\\.update\\..*|statistics\\..*|custom\\.metric\\.tags|"
     "slot\\.(max\\.retries|retry\\.delay\\.ms)|lsn\\.flush\\..*|flush\\.lsn\\.source|xmin\\..*|"
     "snapshot\\.(delay|fetch|lock|locking|max|isolation|tables)\\..*|streaming\\.delay\\.ms|"
     "query\\.fetch\\.size|.*\\.timeout\\.ms|schema\\.refresh\\.mode|guardrail\\..*|"
     "openlineage\\..*|config\\.action\\.reload|.*\\.plugin\\.version|predicates(\\..*)?|"
     "(schema\\.history\\.internal|database\\.history)(\\..*)?|include\\.schema\\.changes|"
     "include\\.unknown\\.datatypes|(hstore|interval)\\.handling\\.mode|money\\.fraction\\.digits|"
     "(unavailable|toasted)\\.value\\.placeholder|provide\\.transaction\\.metadata|"
     "transaction\\.boundary.*|topic\\.(cache\\.size|transaction)|"
     "(producer|admin|consumer)\\.override\\..*|database\\.server\\.id|"
     "internal\\..*|memory\\.management\\..*|legacy\\.snapshot\\..*|custom\\.sanitize\\.pattern|"
     "snapshot\\.mode\\..*|sourceinfo\\.struct\\.maker|transaction\\.metadata\\.factory|"
     "(database|driver)\\.(tcpKeepAlive|\\w+Timeout|ApplicationName)",
     NULL, IGNORE},

    /* These are the rest of the settings that Debezium 3.7 and its router read. */
    {"column\\.((in|ex)clude\\.list|whitelist|blacklist|mask\\..*|truncate\\..*|propagate\\..*)|"
     "datatype\\.propagate\\..*|converters|post\\.processors|sanitize\\.field\\.names|"
     "(schema|field)\\.name\\.adjustment\\.mode|include\\.schema\\.comments|"
     "topic\\.(naming\\.strategy|delimiter)|slot\\.stream\\.params|"
     "snapshot\\.(query\\.mode.*|select\\.statement\\..*|include\\.collection\\.list)|"
     "database\\.initial\\.statements|(database|driver)\\.ssl\\w*|" ROUTER
     "(table\\.field\\.event\\.schema\\.version|field\\.name\\.adjustment\\.mode)",
     ".+", REFUSE,
     "walpost has no equal, and it may change the records; if it does not, remove it"},
    {"(database|driver)\\..+", ".+", WARN,
     "Debezium only hands it to the JDBC driver; if the driver uses it, add libpq's equal to "
     "postgres.url"},
};

static bool matches(struct draft *draft, const char *pattern, const char *text)
{
    return g_regex_match_simple(draft_printf(draft, "^(%s)$", pattern), text,
                                G_REGEX_CASELESS | G_REGEX_DOTALL, 0);
}

static const struct rule *find_rule(struct draft *draft, GPtrArray *compiled,
                                    enum setting_owner owner, const char *key)
{
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        if (!g_regex_match(compiled->pdata[i], key, 0, NULL))
            continue;
        /* A reference counts as a value, so one is followed only where its text matters. */
        const char *value = NULL;
        if (rules[i].values)
            value = strcmp(rules[i].values, ".+") == 0 ? draft_peek(draft, owner, key)
                                                       : draft_take_resolved(draft, owner, key);
        if (!value || matches(draft, rules[i].values, value))
            return &rules[i];
    }
    return NULL;
}

static void apply_rule(struct draft *draft, enum setting_owner owner, const char *key,
                       const struct rule *rule)
{
    /* A worker has many settings of its own, and a web form saves the fields that were left empty.
     * Any other unknown setting is likely a mistake, which Debezium ignores in silence. */
    if (!rule && (owner == WORKER || !*draft_peek(draft, owner, key)))
        draft_ignore(draft, owner, key, NULL);
    else if (!rule)
        draft_warn(draft, owner, key,
                   "Debezium does not read this setting, so walpost ignores it too");
    else if (rule->action == REFUSE)
        draft_refuse(draft, owner, key, rule->why);
    else if (rule->action == WARN)
        draft_warn(draft, owner, key, rule->why);
    else
        draft_ignore(draft, owner, key, rule->why);
}

void import_leftovers(struct draft *draft)
{
    g_autoptr(GPtrArray) compiled = g_ptr_array_new_with_free_func((GDestroyNotify)g_regex_unref);
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        g_ptr_array_add(compiled,
                        g_regex_new(draft_printf(draft, "^(%s)$", rules[i].keys), 0, 0, NULL));
    for (enum setting_owner owner = CONNECTOR; owner <= WORKER; owner++) {
        g_autoptr(GList) keys = draft_leftovers(draft, owner);
        for (const GList *key = keys; key; key = key->next)
            apply_rule(draft, owner, key->data, find_rule(draft, compiled, owner, key->data));
    }
}
