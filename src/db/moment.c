#include "db/moment.h"

#include "base/text.h"

char *moment_parse(struct db *db, const char *flag, const char *text, struct error *err)
{
    if (!db_begin(db, err))
        return NULL;
    int64_t ago_ms = 0;
    g_autoptr(PGresult) result =
        duration_parse(text, &ago_ms)
            ? db_query(db, err, "SELECT now() - $1 * interval '1 ms'", number_text(ago_ms).text)
            : db_query(db, err, "SELECT $1::timestamptz", text);
    db_rollback(db);
    if (result)
        return g_strdup(db_text(result, 0, 0));
    if (err->kind != ERROR_TRANSIENT) {
        error_set(err, ERROR_CONFIG, "%s: \"%s\" is not a time", flag, text);
        error_hint(err, "give %s", MOMENT_HELP);
    }
    return NULL;
}
