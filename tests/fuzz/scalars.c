/* Positions, times, durations, sizes, globs and cron schedules. */
#include "base/cron.h"
#include "base/text.h"
#include "fuzz.h"
#include "replication/lsn.h"
#include "replication/timestamp.h"

static void read_schedule(const char *text)
{
    const int64_t now_s = 1800000000;
    g_autoptr(GTimeZone) zone = g_time_zone_new_utc();
    struct cron cron;
    struct error err;
    if (cron_parse(text, &cron, &err))
        g_assert(cron_next(&cron, zone, now_s) > now_s);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = {(const char *)data, size};
    int64_t number = 0;
    lsn_t lsn = 0;
    lsn_t again = 0;
    timestamp_parse(bytes, &number);
    if (lsn_parse(bytes.data, size, &lsn)) {
        struct lsn_text text = lsn_text(lsn);
        g_assert(lsn_parse(text.text, strlen(text.text), &again) && again == lsn);
    }
    g_auto(GStrv) text = text_pieces(data, size, 1);
    if (!text)
        return 0;
    g_assert(!duration_parse(*text, &number) || number >= 0);
    g_assert(!size_parse(*text, &number) || number >= 0);
    g_assert(globs_match(text, bytes)); /* a glob matches its own text */
    read_schedule(*text);
    text_trim(*text);
    return 0;
}
