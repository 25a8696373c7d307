/* An outbox of logical messages, which DecodeLogicalDecodingMessageContent hands to the router. */
#include "import/steps.h"

/* Debezium splits a list at each comma that has no backslash before it. */
static const char *any_of(struct draft *draft, const char *key)
{
    const char *list = draft_take_resolved(draft, CONNECTOR, key);
    if (!list || !*list)
        return NULL;
    g_auto(GStrv) expressions = g_regex_split_simple("\\s*(?<!\\\\),\\s*", list, 0, 0);
    g_autofree char *joined = g_strjoinv("|", expressions);
    g_autoptr(GRegex) regex = g_regex_new(joined, 0, 0, NULL);
    if (!regex)
        draft_refuse(draft, CONNECTOR, key, "it is not a list of regular expressions");
    return draft_printf(draft, "%s", joined);
}

void import_message_decoder(struct draft *draft, const char *prefix)
{
    const char *included = any_of(draft, "message.prefix.include.list");
    const char *excluded = any_of(draft, "message.prefix.exclude.list");
    const char *others = excluded ? draft_printf(draft, "(?!(?:%s)\\z).*", excluded) : ".*";
    draft_set(draft, "debezium.message_prefix", included ? included : others);
    draft_set(draft, "debezium.message_keeps_nulls",
              draft_take_choice(draft, CONNECTOR,
                                draft_printf(draft, "%sfields.null.include", prefix),
                                BOOLEAN_CHOICES));
    draft_set(draft, "outbox.trust_all_roles", "true");
    draft_note(draft, "Any role can write a message, as under Debezium. To stop that, grant "
                      "pg_logical_emit_message to the application's role, remove "
                      "outbox.trust_all_roles and run `walpost init`.");
    draft_note(draft,
               "A message that is not transactional is parked, where Debezium publishes it.");
}
