/* Chooses the payload, the headers, the topic, the type and the key, from columns or from the JSON
 * in them. */
#include "base/json.h"
#include "suggest/draft.h"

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

static struct sampled_field take_column(struct draft *draft, int column)
{
    if (column < 0)
        return (struct sampled_field){0};
    draft->is_used[column] = true;
    struct sampled_field field = {g_strdup(draft->table->columns[column].name),
                                  g_array_new(FALSE, FALSE, sizeof(struct slice))};
    for (int row = 0; row < PQntuples(draft->sample); row++) {
        struct slice value = db_slice(draft->sample, row, column);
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
    g_autoptr(GString) best = g_string_new(NULL);
    for (guint i = 0; parent->path && i < parent->values->len; i++) {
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

static int find_payload_column(const struct draft *draft)
{
    int column = draft_find_column(draft, NAME_PAYLOAD);
    for (int i = 0; column < 0 && i < draft->table->column_count; i++) {
        const struct column *other = &draft->table->columns[i];
        bool is_document =
            other->type == TYPE_JSON || other->type == TYPE_JSONB || other->type == TYPE_BYTEA;
        if (is_document && !draft->is_used[i] && name_is_plain(other->name) &&
            !name_fit(NAME_HEADERS, other->name))
            column = i;
    }
    return column;
}

/* A table with no type column may keep the whole message in its payload column, with the real
 * payload beside the headers. Returns whether it does, and then fills `headers`. */
static bool draft_payload(struct draft *draft, const struct sampled_field *payload,
                          struct sampled_field *headers)
{
    if (!payload->path) {
        draft_comment(draft, "Could not tell which column is the payload: set payload_column.");
        return false;
    }
    g_auto(SampledField) inner = find_member(payload, NAME_PAYLOAD);
    *headers = find_member(payload, NAME_HEADERS);
    if (draft_find_column(draft, NAME_TYPE) >= 0 || !inner.path || !holds_headers(headers) ||
        inner.values->len < payload->values->len) {
        field_clear(headers);
        draft_comment(draft, "The record's value.");
        draft_set(draft, "payload_column", "%s", payload->path);
        return false;
    }
    bool is_base64 = all_match(&inner, "^(null|\"(?=.{4})([A-Za-z0-9+/]{4})*+([A-Za-z0-9+/]{2}==|"
                                       "[A-Za-z0-9+/]{3}=)?\")\\z");
    draft_comment(draft, "Column %s holds a whole message, and this part is the record's value.",
                  payload->path);
    draft_set(draft, "payload", is_base64 ? "{base64(%s)}" : "{%s}", inner.path);
    return true;
}

static void draft_topic(struct draft *draft, const struct sampled_field *message)
{
    g_auto(SampledField) topic = take_column(draft, draft_find_column(draft, NAME_TOPIC));
    if (!topic.path)
        topic = find_member(message, NAME_TOPIC);
    if (topic.path) {
        bool is_address = topic.values->len > 0 && all_match(&topic, "^\"?[a-z]+://");
        draft_comment(draft, "The topic.");
        draft_set(draft, "topic", is_address ? "{regex(%s, '([^/]+)$')}" : "{%s}", topic.path);
        return;
    }
    topic = take_column(draft, draft_find_column(draft, NAME_TOPIC_STAND_IN));
    draft_comment(draft, "Could not tell the topic, so this is a guess. It can be a fixed name, or "
                         "a template such as events.{column}.");
    if (topic.path && all_match(&topic, "^[A-Za-z0-9._-]+\\z"))
        draft_set(draft, "topic", "{%s}", topic.path);
    else
        draft_set(draft, "topic", "events");
}

/* The type or the key: a column, else a header, which some rows may lack. */
static bool draft_column_or_header(struct draft *draft, const char *option, int column,
                                   const struct sampled_field *headers, enum name_kind header_kind)
{
    g_auto(SampledField) header = find_member(headers, header_kind);
    if (column < 0 && !header.path)
        return false;
    draft_comment(draft, "The event's %s.", option);
    g_autofree char *column_option = g_strconcat(option, "_column", NULL);
    if (column >= 0)
        draft_set_column(draft, column_option, column);
    else
        draft_set(draft, option, "{%s|}", header.path);
    return true;
}

static void draft_audience(struct draft *draft)
{
    int column = draft_find_column(draft, NAME_AUDIENCE);
    if (column < 0 || PQntuples(draft->sample) == 0)
        return;
    draft_comment(draft,
                  "Could not tell whether every row is meant for Kafka. If not, choose them, as in "
                  "where = %s = '%s'",
                  draft->table->columns[column].sql_name, PQgetvalue(draft->sample, 0, column));
}

void draft_record(struct draft *draft)
{
    g_auto(SampledField) payload = take_column(draft, find_payload_column(draft));
    g_auto(SampledField) headers = {0};
    bool is_message = draft_payload(draft, &payload, &headers);
    int headers_column = is_message ? -1 : draft_find_column(draft, NAME_HEADERS);
    if (headers_column >= 0) {
        headers = take_column(draft, headers_column);
        draft->is_used[headers_column] = holds_headers(&headers);
    }
    if (holds_headers(&headers)) {
        draft_comment(draft, "A JSON object, whose members become headers.");
        draft_set(draft, "headers_column", "%s", headers.path);
    }
    draft_topic(draft, is_message ? &payload : &(struct sampled_field){0});
    if (!draft_column_or_header(draft, "type", draft_find_column(draft, NAME_TYPE), &headers,
                                NAME_TYPE_HEADER))
        draft_comment(draft, "Could not tell the event's type. Set type_column if there is one.");
    if (!draft_column_or_header(draft, "key", draft_find_column(draft, NAME_KEY), &headers,
                                NAME_KEY_HEADER))
        draft_comment(draft,
                      "Could not tell the key. Without key_column or key, records are spread "
                      "over the partitions and keep no order.");
    draft_audience(draft);
}
