#include "relay/replay_check.h"

#include "base/text.h"
#include "kafka/topic.h"

static bool read_lsn(const char *flag, const char *text, lsn_t least, lsn_t *lsn, struct error *err)
{
    if (!text || (lsn_parse(text, strlen(text), lsn) && *lsn >= least))
        return true;
    return FAIL(err, ERROR_CONFIG, "%s takes an LSN such as 16/B374D848, not \"%s\"", flag, text);
}

bool replay_check_flags(struct replay *replay, const char *from, const char *to, struct error *err)
{
    replay->from_wal = from != NULL;
    if ((from ? replay->since != NULL : !replay->since && !replay->ids) || (to && !from) ||
        (replay->before && !replay->since))
        return FAIL(err, ERROR_CONFIG,
                    "replay takes --from LSN [--to LSN], --since TIME [--before TIME], or --id ID");
    if (replay->to_topic && !topic_name_is_legal(slice_of(replay->to_topic)))
        return FAIL(err, ERROR_CONFIG, "--to-topic \"%s\" is not a topic's name", replay->to_topic);
    if (!read_lsn("--from", from, 0, &replay->from_lsn, err) ||
        !read_lsn("--to", to, 1, &replay->to_lsn, err))
        return false;
    if (to && replay->to_lsn < replay->from_lsn)
        return FAIL(err, ERROR_CONFIG, "--to lies before --from");
    return true;
}

bool replay_check_result(const struct replay *replay, struct error *err)
{
    if (*replay->shortfall.text) {
        *err = replay->shortfall;
        return false;
    }
    if (replay->refused > 0)
        return FAIL(err, ERROR_FAILED, "%s could not be published",
                    count_text(replay->refused, "event").text);
    return true;
}
