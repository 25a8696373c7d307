#include "relay/features.h"

#include "db/feature.h"

/* Version 0.1.0 would publish other rows, give them other ids, or mark them otherwise. */
static bool changes_rows(const struct outbox_config *outbox)
{
    return outbox->where || outbox->sent_at_column || outbox->status_skipped ||
           strchr(outbox->id_column, ',') ||
           (outbox->status_pending && strchr(outbox->status_pending, ','));
}

/* It would make other records of them. */
static bool changes_records(const struct outbox_config *outbox)
{
    return outbox->key || outbox->type || outbox->payload || outbox->time_unit;
}

bool features_record(struct db *db, const char *slot, const struct outboxes *outboxes,
                     struct error *err)
{
    const struct outbox_config *outbox = outboxes ? &outboxes->config->outbox : NULL;
    const struct {
        struct feature feature;
        bool is_used;
    } features[] = {
        {{"several tables", 14},
         outboxes && outboxes->is_many && outbox->layout != LAYOUT_MESSAGES},
        {{"outbox.layout = append", 18}, outbox && outbox->layout == LAYOUT_APPEND},
        {{"messages", 16}, outbox && outbox_config_has_messages(outbox)},
        {{"newer [outbox] options", 14},
         outbox && (changes_rows(outbox) || changes_records(outbox))},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(features); i++) {
        if (!feature_set(db, slot, features[i].feature, features[i].is_used, err))
            return false;
    }
    return true;
}
