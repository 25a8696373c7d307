#include "parked/swept.h"

#include "db/sql.h"

char *swept_statement(const struct outbox *outbox, const char *before)
{
    g_autofree char *name = sql_literal(outbox->name);
    return g_strdup_printf("INSERT INTO walpost.swept AS old VALUES (%s, %s) ON CONFLICT (outbox)"
                           " DO UPDATE SET before = greatest(old.before, excluded.before)",
                           name, before);
}

bool swept_check_reach(struct db *db, const struct outbox *outbox, const char *since,
                       struct error *err)
{
    g_autoptr(PGresult) swept =
        db_query(db, err, "SELECT before FROM walpost.swept WHERE outbox = $1 AND before > $2",
                 outbox->name, since);
    if (!swept)
        return false;
    if (PQntuples(swept) == 0)
        return true;
    error_set(err, ERROR_FAILED, "cannot replay since %s: after clean-up, %s reaches back to %s",
              since, outbox->name, db_text(swept, 0, 0));
    return FAIL_HINT(err, "start there; cleanup.outbox_retention says how much is kept");
}
