/* Chooses the payload, the headers, the topic, the type and the key, from columns or from the JSON
 * in them. */
#include "base/json.h"
#include "suggest/proposal.h"

/* A column or a member inside one, with the values that the sample has for it. */
typedef struct sampled_field {
    char *path;     /* as in a template; NULL where there is no such field */
    GArray *values; /* of struct slice: text for a column, JSON for a member */
} SampledField;

static void field_clear(struct sampled_field *field)
{
    g_clear_pointer(&field->path, g_free);
    g_clear_pointer(&field->values, g_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SampledField, field_clear)

static struct slice value_at(const struct sampled_field *field, guint index)
{
    return g_array_index(field->values, struct slice, index);
}

static struct sampled_field take_column(struct proposal *proposal, int column)
{
    if (column < 0)
        return (struct sampled_field){0};
    proposal->is_used[column] = true;
    struct sampled_field field = {g_strdup(proposal->table->columns[column].name),
                                  g_array_new(FALSE, FALSE, sizeof(struct slice))};
    for (int row = 0; row < PQntuples(proposal->sample); row++) {
        struct slice value = db_slice(proposal->sample, row, column);
        if (value.data)
            g_array_append_val(field.values, value);
    }
    return field;
}

static struct slice as_json(struct slice text)
{
    struct slice value;
    struct error ignored;
    return json_read(text, &value, &ignored) ? value : (struct slice){0};
}

/* The member whose name fits best, in any of the parent's values. */
static struct sampled_field find_member(const struct sampled_field *parent, enum name_kind kind)
{
    if (!parent->values)
        return (struct sampled_field){0};
    g_autoptr(GString) best = g_string_new(NULL);
    for (guint i = 0; i < parent->values->len; i++) {
        struct slice object = as_json(value_at(parent, i));
        if (json_type_of(object) != JSON_OBJECT)
            continue;
        for (struct json_items item = json_items(object); json_next(&item);) {
            g_autoptr(GString) name = g_string_new(NULL);
            json_append_unquoted(name, item.name);
            if (name_fit(kind, name->str) > name_fit(kind, best->str) && name_is_plain(name->str))
                g_string_assign(best, name->str);
        }
    }
    if (best->len == 0)
        return (struct sampled_field){0};
    struct sampled_field member = {g_strconcat(parent->path, ".", best->str, NULL),
                                   g_array_new(FALSE, FALSE, sizeof(struct slice))};
    for (guint i = 0; i < parent->values->len; i++) {
        struct slice value = json_get(as_json(value_at(parent, i)), best->str);
        if (value.data)
            g_array_append_val(member.values, value);
    }
    return member;
}

/* True also where the sample has no value. */
static bool all_match(const struct sampled_field *field, const char *pattern)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    for (guint i = 0; i < field->values->len; i++) {
        struct slice value = value_at(field, i);
        if (!g_regex_match_full(regex, value.data, (gssize)value.size, 0, 0, NULL, NULL))
            return false;
    }
    return true;
}

static bool holds_headers(const struct sampled_field *field)
{
    return field->path && all_match(field, "^\\s*(\\{|\\[\\]|null)");
}

static int find_payload_column(const struct proposal *proposal)
{
    int column = proposal_find_column(proposal, NAME_PAYLOAD);
    for (int i = 0; column < 0 && i < proposal->table->column_count; i++) {
        const struct column *other = &proposal->table->columns[i];
        bool is_document =
            other->type == TYPE_JSON || other->type == TYPE_JSONB || other->type == TYPE_BYTEA;
        if (is_document && !proposal->is_used[i] && name_is_plain(other->name) &&
            !name_fit(NAME_HEADERS, other->name))
            column = i;
    }
    return column;
}

/* A table with no type column may keep the whole message in its payload column, with the real
 * payload beside the headers. Returns whether it does, and then fills `headers`. */
static bool propose_payload(struct proposal *proposal, const struct sampled_field *payload,
                            struct sampled_field *headers)
{
    if (!payload->path) {
        proposal_comment(proposal,
                         "Could not tell which column is the payload: set payload_column.");
        return false;
    }
    g_auto(SampledField) inner = find_member(payload, NAME_PAYLOAD);
    *headers = find_member(payload, NAME_HEADERS);
    if (proposal_find_column(proposal, NAME_TYPE) >= 0 || !inner.path || !holds_headers(headers) ||
        inner.values->len < payload->values->len) {
        field_clear(headers);
        proposal_comment(proposal, "The record's value.");
        proposal_set(proposal, "payload_column", "%s", payload->path);
        return false;
    }
    bool is_base64 = all_match(&inner, "^(null|\"(?=.{4})([A-Za-z0-9+/]{4})*+([A-Za-z0-9+/]{2}==|"
                                       "[A-Za-z0-9+/]{3}=)?\")\\z");
    proposal_comment(proposal,
                     "Column %s holds a whole message, and this part is the record's value.",
                     payload->path);
    proposal_set(proposal, "payload", is_base64 ? "{base64(%s)}" : "{%s}", inner.path);
    return true;
}

static void propose_topic(struct proposal *proposal, const struct sampled_field *message)
{
    g_auto(SampledField) topic = take_column(proposal, proposal_find_column(proposal, NAME_TOPIC));
    if (!topic.path)
        topic = find_member(message, NAME_TOPIC);
    if (topic.path) {
        bool is_address = topic.values->len > 0 && all_match(&topic, "^\"?[a-z]+://");
        proposal_comment(proposal, "The topic.");
        proposal_set(proposal, "topic", is_address ? "{regex(%s, '([^/]+)$')}" : "{%s}",
                     topic.path);
        return;
    }
    topic = take_column(proposal, proposal_find_column(proposal, NAME_TOPIC_STAND_IN));
    proposal_comment(proposal,
                     "Could not tell the topic, so this is a guess. It can be a fixed name, or "
                     "a template such as events.{column}.");
    if (topic.path && all_match(&topic, "^[A-Za-z0-9._-]+\\z"))
        proposal_set(proposal, "topic", "{%s}", topic.path);
    else
        proposal_set(proposal, "topic", "events");
}

/* The type or the key: a column, else a header, which some rows may lack. */
static bool propose_column_or_header(struct proposal *proposal, const char *option, int column,
                                     const struct sampled_field *headers,
                                     enum name_kind header_kind)
{
    g_auto(SampledField) header = find_member(headers, header_kind);
    if (column < 0 && !header.path)
        return false;
    proposal_comment(proposal, "The event's %s.", option);
    g_autofree char *column_option = g_strconcat(option, "_column", NULL);
    if (column >= 0)
        proposal_set_column(proposal, column_option, column);
    else
        proposal_set(proposal, option, "{%s|}", header.path);
    return true;
}

static void propose_audience(struct proposal *proposal)
{
    int column = proposal_find_column(proposal, NAME_AUDIENCE);
    if (column < 0 || PQntuples(proposal->sample) == 0)
        return;
    proposal_comment(
        proposal,
        "Could not tell whether every row is meant for Kafka. If not, choose them, as in "
        "where = %s = '%s'",
        proposal->table->columns[column].sql_name, PQgetvalue(proposal->sample, 0, column));
}

void propose_record(struct proposal *proposal)
{
    g_auto(SampledField) payload = take_column(proposal, find_payload_column(proposal));
    g_auto(SampledField) headers = {0};
    bool is_message = propose_payload(proposal, &payload, &headers);
    int headers_column = is_message ? -1 : proposal_find_column(proposal, NAME_HEADERS);
    if (headers_column >= 0) {
        headers = take_column(proposal, headers_column);
        proposal->is_used[headers_column] = holds_headers(&headers);
    }
    if (holds_headers(&headers)) {
        proposal_comment(proposal, "A JSON object, whose members become headers.");
        proposal_set(proposal, "headers_column", "%s", headers.path);
    }
    propose_topic(proposal, is_message ? &payload : &(struct sampled_field){0});
    if (!propose_column_or_header(proposal, "type", proposal_find_column(proposal, NAME_TYPE),
                                  &headers, NAME_TYPE_HEADER))
        proposal_comment(proposal,
                         "Could not tell the event's type. Set type_column if there is one.");
    if (!propose_column_or_header(proposal, "key", proposal_find_column(proposal, NAME_KEY),
                                  &headers, NAME_KEY_HEADER))
        proposal_comment(proposal,
                         "Could not tell the key. Without key_column or key, records are spread "
                         "over the partitions and keep no order.");
    propose_audience(proposal);
}
