#include "base/json.h"
#include "format/debezium/java_text.h"
#include "import/steps.h"

#define ROUTER_CLASS "io.debezium.transforms.outbox.EventRouter"
#define DECODER_CLASS                                                                              \
    "io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent"
#define CONNECT_TRANSFORMS "org.apache.kafka.connect.transforms."

/* What the transforms after the router add up to. */
struct chain {
    const char *header_converter;
    GString *renames; /* for debezium.rename_topics */
    GString *headers; /* for debezium.insert_headers: a JSON object, still open */
};

static const char *take(struct draft *draft, const char *prefix, const char *name)
{
    return draft_take_resolved(draft, CONNECTOR, draft_printf(draft, "%s%s", prefix, name));
}

static struct predicate take_predicate(struct draft *draft, const char *prefix)
{
    struct predicate predicate = {.key = draft_printf(draft, "%spredicate", prefix)};
    const char *alias = take(draft, prefix, "predicate");
    const char *negate = draft_take_choice(
        draft, CONNECTOR, draft_printf(draft, "%snegate", prefix), BOOLEAN_CHOICES);
    if (!alias || !*alias)
        return predicate;
    const char *settings = draft_printf(draft, "predicates.%s.", alias);
    const char *type = take(draft, settings, "type");
    const char *pattern = take(draft, settings, "pattern");
    predicate.is_negated = g_strcmp0(negate, "true") == 0;
    /* Only a delete makes a tombstone before the router, and deletes are never published. */
    if (type && g_str_has_suffix(type, "RecordIsTombstone") && predicate.is_negated &&
        g_strcmp0(take(draft, prefix, "type"), ROUTER_CLASS) == 0)
        return predicate;
    g_autoptr(GRegex) regex = pattern ? g_regex_new(pattern, 0, 0, NULL) : NULL;
    if (regex && type && g_str_has_suffix(type, "TopicNameMatches"))
        predicate.pattern = pattern;
    else
        draft_refuse(draft, CONNECTOR, predicate.key,
                     "walpost takes only a TopicNameMatches predicate with a valid pattern");
    return predicate;
}

/* The predicate becomes a look-ahead. Its groups must not count, or $1 would change its meaning. */
static const char *confine(struct draft *draft, const char *regex, struct predicate predicate)
{
    if (!predicate.pattern)
        return regex;
    g_autoptr(GRegex) group = g_regex_new("(?<!\\\\)\\((?!\\?)", 0, 0, NULL);
    g_autofree char *pattern =
        g_regex_replace_literal(group, predicate.pattern, -1, 0, "(?:", 0, NULL);
    return draft_printf(draft, "\\A(?%c(?:%s)\\z)(?:%s)", predicate.is_negated ? '!' : '=', pattern,
                        regex);
}

static void add_rename(struct draft *draft, const char *prefix, struct chain *chain)
{
    const char *regex_key = draft_printf(draft, "%sregex", prefix);
    const char *replacement_key = draft_printf(draft, "%sreplacement", prefix);
    const char *regex = draft_take(draft, CONNECTOR, regex_key);
    const char *replacement = draft_take(draft, CONNECTOR, replacement_key);
    struct predicate predicate = take_predicate(draft, prefix);
    if (!regex || !*regex || !replacement || !*replacement) {
        draft_refuse(draft, CONNECTOR, regex && *regex ? replacement_key : regex_key,
                     "it is missing");
        return;
    }
    g_autoptr(GString) pattern = g_string_new(confine(draft, regex, predicate));
    g_string_replace(pattern, " ", "\\x20", 0);
    import_check_route(draft, regex_key, pattern->str, replacement_key, replacement);
    g_string_append_printf(chain->renames, "%s%s %s", chain->renames->len ? " " : "", pattern->str,
                           replacement);
}

/* A value of InsertHeader, which guesses its type from the text. */
struct literal {
    const char *type; /* in a schema; NULL where walpost does not know how Connect prints it */
    const char *text;
};

static struct literal parse_number(struct draft *draft, const char *text)
{
    if (g_regex_match_simple("^[-+]?\\d{1,18}(\\.0*)?$", text, 0, 0)) {
        int64_t number = g_ascii_strtoll(text, NULL, 10);
        const char *type = "int64";
        if (number >= INT8_MIN && number <= INT8_MAX)
            type = "int8";
        else if (number >= INT16_MIN && number <= INT16_MAX)
            type = "int16";
        else if (number >= INT32_MIN && number <= INT32_MAX)
            type = "int32";
        return (struct literal){type, draft_printf(draft, "%" G_GINT64_FORMAT, number)};
    }
    /* A float holds six digits exactly, and Java prints one of this size without an exponent. */
    if (g_regex_match_simple("^-?\\d{1,3}\\.\\d{1,3}$", text, 0, 0))
        return (struct literal){"float", draft_printf(draft, "%g", g_ascii_strtod(text, NULL))};
    return (struct literal){0};
}

static struct literal parse_literal(struct draft *draft, const char *text)
{
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)
        return (struct literal){"boolean", text};
    if (g_regex_match_simple("^[-+]?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?$", text, 0, 0))
        return parse_number(draft, text);
    /* Connect parses lists, maps and dates, and reads "10:00" as the number 10. */
    const char *reprinted = "^(null\\b|[\\[{\"]|\\d+-\\d+-\\d+(T.*)?$|"
                            "([-+.\\d][-+.\\deE]*|true|false)\\s*[:,\"\\[\\]{}])|\\\\";
    if (g_regex_match_simple(reprinted, text, 0, 0))
        return (struct literal){0};
    return (struct literal){"string", text};
}

static void append_converted(GString *out, struct literal literal, const char *converter)
{
    g_autoptr(GString) value = g_string_new(NULL);
    /* Java escapes other characters than walpost's JSON writer does. */
    if (g_str_has_prefix(converter, "json") && g_strcmp0(literal.type, "string") == 0)
        java_append_string(value, slice_of(literal.text));
    else
        g_string_append(value, literal.text);
    if (strcmp(converter, "json_schema") != 0) {
        g_string_append(out, value->str);
        return;
    }
    json_open(out, NULL, '{');
    json_open(out, "schema", '{');
    json_put_text(out, "type", literal.type);
    json_put_bool(out, "optional", false);
    json_close(out, '}');
    json_put_raw(out, "payload", slice_of(value->str));
    json_close(out, '}');
}

static void add_header(struct draft *draft, const char *prefix, struct chain *chain)
{
    const char *name_key = draft_printf(draft, "%sheader", prefix);
    const char *value_key = draft_printf(draft, "%svalue.literal", prefix);
    const char *name = draft_take(draft, CONNECTOR, name_key);
    const char *value = draft_take(draft, CONNECTOR, value_key);
    struct predicate predicate = take_predicate(draft, prefix);
    if (predicate.pattern)
        draft_refuse(draft, CONNECTOR, predicate.key, "walpost adds a header to every record");
    if (!name || !*name || !value) {
        draft_refuse(draft, CONNECTOR, name && *name ? value_key : name_key, "it is missing");
        return;
    }
    struct literal literal = parse_literal(draft, value);
    if (!literal.type) {
        draft_refuse(draft, CONNECTOR, value_key,
                     "Connect parses this value and prints it anew; remove the transform, and put "
                     "the header that consumers see in debezium.insert_headers");
        return;
    }
    g_autoptr(GString) bytes = g_string_new(NULL);
    append_converted(bytes, literal, chain->header_converter);
    json_put_text(chain->headers, name, bytes->str);
}

static const struct transform {
    const char *class;
    void (*add)(struct draft *draft, const char *prefix, struct chain *chain);
} after_router[] = {
    {CONNECT_TRANSFORMS "RegexRouter", add_rename},
    {CONNECT_TRANSFORMS "InsertHeader", add_header},
};

static const struct transform *find_transform(const char *class)
{
    for (size_t i = 0; i < G_N_ELEMENTS(after_router); i++) {
        if (g_strcmp0(class, after_router[i].class) == 0)
            return &after_router[i];
    }
    return NULL;
}

static void refuse_transform(struct draft *draft, const char *prefix, const char *class)
{
    const char *why = "it is missing";
    if (find_transform(class))
        why = "walpost runs this transform only after the outbox router";
    else if (g_strcmp0(class, DECODER_CLASS) == 0)
        why = "walpost runs this transform only once, before the outbox router";
    else if (class)
        why = draft_printf(draft,
                           "walpost runs one outbox router, then RegexRouter and InsertHeader, "
                           "and no %.200s",
                           class);
    draft_refuse(draft, CONNECTOR, draft_printf(draft, "%stype", prefix), why);
    g_autoptr(GList) keys = draft_leftovers_under(draft, CONNECTOR, prefix);
    for (const GList *key = keys; key; key = key->next)
        draft_ignore(draft, CONNECTOR, key->data, NULL);
}

/* Connect does not read the settings of a transform that is not listed. */
static void ignore_unlisted(struct draft *draft, char **aliases)
{
    g_autoptr(GList) keys = draft_leftovers_under(draft, CONNECTOR, "transforms.");
    for (const GList *key = keys; key; key = key->next) {
        bool is_listed = false;
        for (char **alias = aliases; *alias && !is_listed; alias++) {
            g_autofree char *prefix = g_strconcat("transforms.", *alias, ".", NULL);
            is_listed = g_str_has_prefix(key->data, prefix);
        }
        if (!is_listed)
            draft_ignore(draft, CONNECTOR, key->data, "that transform is not in `transforms`");
    }
}

struct routing import_transforms(struct draft *draft, const char *header_converter)
{
    enum {
        MAX_TRANSFORMS = 100
    };
    const char *list = take(draft, "", "transforms");
    g_auto(GStrv) aliases = g_strsplit(list ? list : "", ",", MAX_TRANSFORMS);
    g_autoptr(GString) renames = g_string_new(NULL);
    g_autoptr(GString) headers = g_string_new(NULL);
    json_open(headers, NULL, '{');
    struct chain chain = {header_converter, renames, headers};
    struct routing routing = {0};
    bool has_router = false;
    for (char **alias = aliases; *alias; alias++) {
        if (!*g_strstrip(*alias))
            continue;
        const char *prefix = draft_printf(draft, "transforms.%s.", *alias);
        const char *class = take(draft, prefix, "type");
        const struct transform *transform = find_transform(class);
        if (has_router && transform) {
            transform->add(draft, prefix, &chain);
        } else if (!has_router && g_strcmp0(class, ROUTER_CLASS) == 0) {
            has_router = true;
            routing.router = take_predicate(draft, prefix);
            import_router(draft, prefix);
        } else if (!has_router && !routing.message_decoder.key &&
                   g_strcmp0(class, DECODER_CLASS) == 0) {
            routing.message_decoder = take_predicate(draft, prefix);
            import_message_decoder(draft, prefix);
        } else {
            refuse_transform(draft, prefix, class);
        }
    }
    if (!has_router)
        draft_refuse(draft, CONNECTOR, "transforms",
                     "it lacks " ROUTER_CLASS "; walpost relays an outbox, not all changes");
    if (renames->len)
        draft_set(draft, "debezium.rename_topics", renames->str);
    json_close(headers, '}');
    if (strcmp(headers->str, "{}") != 0)
        draft_set(draft, "debezium.insert_headers", headers->str);
    ignore_unlisted(draft, aliases);
    return routing;
}
