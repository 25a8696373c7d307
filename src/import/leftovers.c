#include "import/steps.h"

#define PRODUCER "producer\\.(override\\.)?"
#define ROUTER "transforms\\.[^.]+\\."

enum verdict {
    IGNORE,
    WARN, /* ignored, but it needs a look before the cut-over */
    REFUSE,
};

/* The first rule that matches decides. */
static const struct rule {
    const char *keys;   /* a regular expression */
    const char *values; /* the same; NULL is any value */
    enum verdict verdict;
    const char *why;
} rules[] = {
    {PRODUCER "(partitioner\\.class|interceptor\\.classes)", ".+", REFUSE,
     "walpost runs no Java classes, and partitions as Java's default does"},
    {"exactly\\.once\\.(source\\.)?support", "enabled|required", REFUSE,
     "walpost delivers at least once; remove it if consumers drop repeats by the id header"},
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
    {"topic\\.creation\\.default\\.partitions", NULL, WARN,
     "walpost creates no topics; create new ones first, or let the brokers"},
    {"topic\\.creation\\..*", NULL, IGNORE, "walpost creates no topics"},
    {"message\\.prefix\\..*", NULL, IGNORE, "logical messages are never published"},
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
    {"(schema|database)\\.((in|ex)clude\\.list|whitelist|blacklist)|table\\.ignore\\.builtin", NULL,
     IGNORE, "the table is named already"},

    {"tasks\\.max(\\.enforce)?|max\\.(batch|queue)\\..*|poll\\..*|queue\\..*|errors\\..*|"
     "retriable\\..*|offsets?\\..*|status\\.update\\..*|statistics\\..*|custom\\.metric\\.tags|"
     "slot\\.(max\\.retries|retry\\.delay\\.ms)|lsn\\.flush\\..*|flush\\.lsn\\.source|xmin\\..*|"
     "snapshot\\.(delay|fetch|lock|locking|max|isolation|tables)\\..*|streaming\\.delay\\.ms|"
     "query\\.fetch\\.size|.*\\.timeout\\.ms|schema\\.refresh\\.mode|guardrail\\..*|"
     "openlineage\\..*|config\\.action\\.reload|.*\\.plugin\\.version|predicates(\\..*)?|"
     "(schema\\.history\\.internal|database\\.history)(\\..*)?|include\\.schema\\.changes|"
     "include\\.unknown\\.datatypes|(hstore|interval)\\.handling\\.mode|money\\.fraction\\.digits|"
     "(unavailable|toasted)\\.value\\.placeholder|provide\\.transaction\\.metadata|"
     "exactly\\.once\\.support|transaction\\.boundary.*|topic\\.(cache\\.size|transaction)|"
     "(producer|admin|consumer)\\.override\\..*|database\\.server\\.id|"
     "internal\\..*|memory\\.management\\..*|legacy\\.snapshot\\..*|custom\\.sanitize\\.pattern|"
     "snapshot\\.mode\\..*|sourceinfo\\.struct\\.maker|transaction\\.metadata\\.factory|"
     "(database|driver)\\.(tcpKeepAlive|\\w+Timeout|ApplicationName)",
     NULL, IGNORE},
};

static bool matches(struct draft *draft, const char *pattern, const char *text)
{
    return g_regex_match_simple(draft_printf(draft, "^(%s)$", pattern), text, G_REGEX_CASELESS, 0);
}

static const struct rule *find_rule(struct draft *draft, GPtrArray *compiled, enum side side,
                                    const char *key)
{
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        if (!g_regex_match(compiled->pdata[i], key, 0, NULL))
            continue;
        const char *value = rules[i].values ? draft_take_resolved(draft, side, key) : NULL;
        if (!value || matches(draft, rules[i].values, value))
            return &rules[i];
    }
    return NULL;
}

static void judge(struct draft *draft, enum side side, const char *key, const struct rule *rule)
{
    /* A worker has many settings of its own, and forms write those that nobody filled in. Any
     * other unknown setting may matter. */
    if (!rule && (side == WORKER || !*draft_peek(draft, side, key)))
        draft_ignore(draft, side, key, NULL);
    else if (!rule)
        draft_refuse(draft, side, key,
                     "walpost has no equal, and it may change the records; if it does not, remove "
                     "it");
    else if (rule->verdict == REFUSE)
        draft_refuse(draft, side, key, rule->why);
    else if (rule->verdict == WARN)
        draft_note(draft, draft_printf(draft, "%s: %s.", key, rule->why));
    else
        draft_ignore(draft, side, key, rule->why);
}

void import_leftovers(struct draft *draft)
{
    g_autoptr(GPtrArray) compiled = g_ptr_array_new_with_free_func((GDestroyNotify)g_regex_unref);
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        g_ptr_array_add(compiled,
                        g_regex_new(draft_printf(draft, "^(%s)$", rules[i].keys), 0, 0, NULL));
    for (enum side side = CONNECTOR; side <= WORKER; side++) {
        g_autoptr(GList) keys = draft_leftovers(draft, side);
        for (const GList *key = keys; key; key = key->next)
            judge(draft, side, key->data, find_rule(draft, compiled, side, key->data));
    }
}
