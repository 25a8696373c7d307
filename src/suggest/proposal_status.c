/* Chooses the status column, and sorts its values into pending, sent and failed. */
#include "base/text.h"
#include "suggest/proposal.h"

/* The columns of read_values(). */
enum {
    VALUE,
    ROWS,
    ROWS_WITH_SENT_TIME,
    IS_DEFAULT,
};

/* The values in the first million rows, and those that the column's type, checks and default name.
 */
static PGresult *read_values(const struct proposal *proposal, const struct column *status,
                             int sent_at, struct error *err)
{
    const struct table *table = proposal->table;
    g_autofree char *sql = g_strdup_printf(
        "SELECT value, sum(rows), sum(timed), bool_or(is_default) FROM ("
        " SELECT value, count(*), count(sent_at), false FROM (SELECT %s::text AS value,"
        "  %s AS sent_at FROM %s LIMIT 1000000) first GROUP BY value"
        " UNION ALL SELECT unnest(string_to_array($1, ',')), 0, 0, false"
        " UNION ALL SELECT found[1], 0, 0, false FROM pg_constraint,"
        "  regexp_matches(pg_get_constraintdef(oid), '''([^'']+)''::', 'g') found"
        "  WHERE conrelid = $2 AND contype = 'c' AND $3::smallint = ANY (conkey)"
        "  AND (cardinality(conkey) = 1 OR conkey <@ ARRAY[$3, $5]::smallint[])"
        " UNION ALL SELECT coalesce(found[1], found[2]), 0, 0, true"
        "  FROM regexp_matches($4, '^''([^'']+)''::|^([[:alnum:]]+)$') found"
        ") v (value, rows, timed, is_default) GROUP BY value ORDER BY 2 DESC, 1 LIMIT 30",
        status->sql_name, sent_at < 0 ? "NULL::text" : table->columns[sent_at].sql_name,
        table->sql_name);
    return db_query(
        proposal->db, err, sql, status->type == TYPE_BOOL ? "false,true" : status->enum_labels,
        number_text(table->oid).text, number_text(status->number).text, status->default_sql,
        number_text(sent_at < 0 ? 0 : table->columns[sent_at].number).text);
}

struct sorted_values {
    GString *seen, *pending, *unknown;
    const char *sent, *failed;
};

static void add_to_list(GString *list, const char *value)
{
    g_string_append_printf(list, "%s%s", list->len ? ", " : "", value);
}

/* Keeps the value that fits the kind better, and lists the other as unknown. */
static void keep_better(const char **kept, const char *value, enum name_kind kind, GString *unknown)
{
    bool is_better = !*kept || name_fit(kind, value) > name_fit(kind, *kept);
    if (*kept)
        add_to_list(unknown, is_better ? *kept : value);
    if (is_better)
        *kept = value;
}

/* Where rows have a sent time, that is better evidence than the value's name. */
static void sort_value(struct sorted_values *sorted, const PGresult *values, int row,
                       bool has_sent_at)
{
    const char *value = db_text(values, row, VALUE) ? db_text(values, row, VALUE) : "NULL";
    int64_t rows = db_number(values, row, ROWS);
    int64_t timed = db_number(values, row, ROWS_WITH_SENT_TIME);
    if (rows > 0) {
        add_to_list(sorted->seen, value);
        g_string_append_printf(sorted->seen, " (%s)", count_text(rows, "row").text);
    }
    bool sounds_sent = name_fit(NAME_SENT_VALUE, value) > 0;
    bool is_untimed = has_sent_at && rows > 0 && timed == 0;
    bool is_pending = !db_text(values, row, VALUE) || db_bool(values, row, IS_DEFAULT) ||
                      name_fit(NAME_PENDING_VALUE, value) || (sounds_sent && is_untimed);
    bool is_plain = name_is_plain(value);
    if (is_plain && name_fit(NAME_FAILED_VALUE, value))
        keep_better(&sorted->failed, value, NAME_FAILED_VALUE, sorted->unknown);
    else if (is_plain && is_pending)
        add_to_list(sorted->pending, value);
    else if (is_plain && (sounds_sent || (timed > 0 && timed == rows)))
        keep_better(&sorted->sent, value, NAME_SENT_VALUE, sorted->unknown);
    else
        add_to_list(sorted->unknown, value);
}

static void write_values(struct proposal *proposal, const struct column *status,
                         const struct sorted_values *sorted)
{
    bool is_number = type_is_number(status->type);
    if (sorted->pending->len > 0) {
        proposal_set(proposal, "status_pending", "%s", sorted->pending->str);
    } else {
        proposal_comment(proposal, "Could not tell which value means pending, so this is a guess.");
        proposal_set(proposal, "status_pending", is_number ? "0" : "PENDING");
    }
    if (!sorted->sent)
        proposal_comment(proposal, "Could not tell which value means sent, so this is a guess.");
    proposal_set(proposal, "status_sent", "%s",
                 sorted->sent ? sorted->sent
                 : is_number  ? "1"
                              : "SENT");
    if (sorted->failed)
        proposal_set(proposal, "status_failed", "%s", sorted->failed);
    if (sorted->unknown->len > 0)
        proposal_comment(proposal,
                         "Could not tell what these values mean: %s. Rows that have them now are "
                         "published only if you add them to status_pending.",
                         sorted->unknown->str);
}

bool propose_status(struct proposal *proposal, struct error *err)
{
    int column = proposal_find_column(proposal, NAME_STATUS);
    int sent_at = name_find_column(proposal->table, NAME_SENT_AT);
    if (column < 0) {
        if (sent_at < 0)
            proposal_comment(proposal,
                             "No column tells sent rows from pending ones, so init publishes "
                             "every row unless relay.backfill = none. If your poller deletes "
                             "what it has sent, set relay.after_publish = delete.");
        return true;
    }
    const struct column *status = &proposal->table->columns[column];
    g_autoptr(PGresult) values = read_values(proposal, status, sent_at, err);
    if (!values)
        return FAIL_PREFIX(err, "could not read the values of column \"%s\"", status->name);
    g_autoptr(GString) seen = g_string_new(NULL);
    g_autoptr(GString) pending = g_string_new(NULL);
    g_autoptr(GString) unknown = g_string_new(NULL);
    struct sorted_values sorted = {seen, pending, unknown};
    for (int row = 0; row < PQntuples(values); row++)
        sort_value(&sorted, values, row, sent_at >= 0 && status->type != TYPE_BOOL);

    const char *found = seen->len ? seen->str : "none";
    if (!sorted.sent && sent_at >= 0) {
        proposal_comment(
            proposal,
            "Could not tell which value of column %s means sent, so the sent time alone "
            "tells. Values seen: %s. To have it set too, add status_column, "
            "status_pending and status_sent.",
            status->name, found);
        return true;
    }
    proposal_comment(proposal, "Whether the row was sent. Values seen: %s.", found);
    proposal_set_column(proposal, "status_column", column);
    write_values(proposal, status, &sorted);
    return true;
}
