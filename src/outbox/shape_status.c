/* How pending rows are told from sent ones. */
#include "outbox/shape.h"

#include "base/text.h"
#include "db/sql.h"

static bool is_set(const struct outbox *outbox, const char *key)
{
    return config_is_set(outbox->config, "outbox", key);
}

/* `status_column = sent_at` with `status_sent = now` is another way to say sent_at_column. */
static bool status_is_sent_time(const struct outbox *outbox)
{
    const struct outbox_config *config = &outbox->config->outbox;
    if (outbox->layout.status < 0 || outbox->layout.sent_at >= 0 ||
        (is_set(outbox, "status_pending") && config->status_pending))
        return false;
    return type_is_time(outbox_column(outbox, outbox->layout.status)->type) &&
           g_regex_match_simple("^(now(\\(\\))?|current_timestamp)$", config->status_sent,
                                G_REGEX_CASELESS, 0);
}

static bool check_without_status(const struct outbox *outbox, bool has_values, struct error *err)
{
    const struct outbox_config *config = &outbox->config->outbox;
    bool lacks_mark = outbox->after_publish == AFTER_MARK && outbox->layout.sent_at < 0;
    if (!lacks_mark && !has_values && !config->status_failed && !config->status_skipped)
        return true;
    error_set(err, ERROR_CONFIG, "rows of %s cannot be marked: it has no status column",
              outbox->name);
    return FAIL_HINT(err, "set outbox.status_column, or remove the status values and "
                          "relay.after_publish = mark");
}

static const char *print_status(struct shaping *shaping, const struct outbox *outbox,
                                const char *value, struct error *err)
{
    const struct column *status = outbox_column(outbox, outbox->layout.status);
    return shaping_print(shaping, status->sql_type, value, err);
}

static bool add_pending_value(struct shaping *shaping, struct outbox *outbox, const char *value,
                              struct error *err)
{
    const char *printed = value ? print_status(shaping, outbox, value, err) : NULL;
    if (value && !printed)
        return false;
    g_ptr_array_add(outbox->pending_values, g_strdup(printed));
    return true;
}

/* Whether the table shows that `text`, commas and all, is a single value of its status column. */
static bool is_one_value(struct shaping *shaping, const struct outbox *outbox, const char *text)
{
    const struct column *status = outbox_column(outbox, outbox->layout.status);
    g_autofree char *literal = sql_literal(text);
    if (status->default_sql && strstr(status->default_sql, literal))
        return true;
    if (!status->enum_labels)
        return false;
    g_autofree char *sql =
        g_strdup_printf("SELECT $1 = ANY (enum_range(NULL::%s)::text[])", status->sql_type);
    struct error ignored; /* the next question meets it again */
    const PGresult *is_label = shaping_ask(shaping, sql, text, &ignored);
    return is_label && db_bool(is_label, 0, 0);
}

/* In a list, the word NULL stands for NULL, as the empty option does, and \, for a comma. */
static bool read_pending_values(struct shaping *shaping, struct outbox *outbox, struct error *err)
{
    const char *option = outbox->config->outbox.status_pending;
    outbox->pending_values = g_ptr_array_new_with_free_func(g_free);
    if (!option || !strchr(option, ',') || is_one_value(shaping, outbox, option))
        return add_pending_value(shaping, outbox, option, err);
    g_auto(GStrv) values = g_regex_split_simple("(?<!\\\\),", option, 0, 0);
    for (char **each = values; *each; each++) {
        g_autoptr(GString) plain = g_string_new(text_trim(*each));
        g_string_replace(plain, "\\,", ",", 0);
        const char *value = plain->str;
        if (*value &&
            !add_pending_value(shaping, outbox, strcmp(value, "NULL") == 0 ? NULL : value, err))
            return false;
    }
    if (outbox->pending_values->len == 0)
        return FAIL(err, ERROR_CONFIG, "outbox.status_pending lists no value");
    return true;
}

static bool is_pending_value(const struct outbox *outbox, const char *printed)
{
    for (guint i = 0; i < outbox->pending_values->len; i++) {
        if (g_strcmp0(outbox->pending_values->pdata[i], printed) == 0)
            return true;
    }
    return false;
}

static bool add_marked_value(struct shaping *shaping, struct outbox *outbox, const char *value,
                             bool is_written, bool may_be_pending, struct error *err)
{
    if (!value)
        return true;
    const char *printed = print_status(shaping, outbox, value, err);
    if (!printed)
        return false;
    /* The type modifier of varchar(n) and char(n) is n plus the size of a length word. */
    const struct column *status = outbox_column(outbox, outbox->layout.status);
    int limit = status->type == TYPE_VARCHAR || status->type == TYPE_BPCHAR
                    ? status->type_modifier - 4
                    : -1;
    if (is_written && limit > 0 && g_utf8_strlen(printed, -1) > limit)
        return FAIL(err, ERROR_CONFIG, "%s is longer than its %d characters", value, limit);
    if (!is_pending_value(outbox, printed))
        g_ptr_array_add(outbox->marked_values, g_strdup(printed));
    else if (!may_be_pending)
        return FAIL(err, ERROR_CONFIG, "%s is also a pending value", value);
    return true;
}

static bool read_values(struct shaping *shaping, struct outbox *outbox, struct error *err)
{
    const struct outbox_config *config = &outbox->config->outbox;
    const struct column *status = outbox_column(outbox, outbox->layout.status);
    /* Any text fits a text column, so the boolean defaults would quietly match no row. */
    if (status->type != TYPE_BOOL &&
        (!is_set(outbox, "status_pending") || !is_set(outbox, "status_sent")))
        return FAIL(err, ERROR_CONFIG, "it is %s, not boolean", status->sql_type);
    if (!read_pending_values(shaping, outbox, err))
        return false;
    outbox->marked_values = g_ptr_array_new_with_free_func(g_free);
    bool marks_sent = outbox->after_publish == AFTER_MARK;
    /* A parked row may be left pending, so that a recovery tries it again. */
    return add_marked_value(shaping, outbox, config->status_sent, marks_sent, false, err) &&
           add_marked_value(shaping, outbox, config->status_skipped, true, false, err) &&
           add_marked_value(shaping, outbox, config->status_failed, true, true, err);
}

bool shape_status(struct shaping *shaping, struct outbox *outbox, struct error *err)
{
    struct layout *layout = &outbox->layout;
    bool has_values = is_set(outbox, "status_sent") || is_set(outbox, "status_pending");
    if (status_is_sent_time(outbox)) {
        layout->sent_at = layout->status;
        layout->status = -1;
        has_values = false;
    }
    outbox->after_publish = outbox->config->relay.after_publish;
    if (outbox->after_publish == AFTER_AUTO)
        outbox->after_publish =
            layout->status >= 0 || layout->sent_at >= 0 ? AFTER_MARK : AFTER_KEEP;
    if (layout->status < 0)
        return check_without_status(outbox, has_values, err);
    if (read_values(shaping, outbox, err))
        return true;
    if (err->kind == ERROR_TRANSIENT)
        return false;
    const struct column *status = outbox_column(outbox, layout->status);
    if (type_is_time(status->type))
        error_hint(err, "name a time of sending in outbox.sent_at_column, not in status_column");
    else
        error_hint(err, "set outbox.status_pending, status_sent and status_failed to its values");
    return FAIL_PREFIX(err, "the status values do not fit column \"%s\"", status->name);
}
