#include "db/feature.h"

#include "base/text.h"

bool feature_set(struct db *db, const char *scope, struct feature feature, bool is_used,
                 struct error *err)
{
    g_autoptr(PGresult) found = db_query(
        db, err, "SELECT FROM walpost.feature WHERE scope = $1 AND name = $2", scope, feature.name);
    if (!found)
        return false;
    if (is_used == (PQntuples(found) > 0))
        return true;
    if (!is_used)
        return db_exec(db, err, "DELETE FROM walpost.feature WHERE scope = $1 AND name = $2", scope,
                       feature.name);
    return db_exec(db, err,
                   "INSERT INTO walpost.feature (scope, name, version) VALUES ($1, $2, $3) ON "
                   "CONFLICT DO NOTHING",
                   scope, feature.name, number_text(feature.version).text);
}
