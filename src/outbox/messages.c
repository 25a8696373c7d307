#include "outbox/messages.h"

#include "outbox/encoder.h"

struct message_outbox {
    struct outbox outbox;
    struct config config; /* the pipeline's, with options that describe the made-up table */
    struct table table;
    GArray *columns;
    GStringChunk *names;
};

static char *no_items[] = {NULL};

void messages_free(struct outbox *outbox)
{
    struct message_outbox *self = (struct message_outbox *)outbox;
    g_array_unref(self->columns);
    g_string_chunk_free(self->names);
    g_free(outbox->source);
    g_free(self);
}

/* Returns the column's index, also where it is there already, or -1 for a NULL name. */
static int add_column(struct message_outbox *self, const char *name, Oid type, bool not_null)
{
    for (int i = 0; name && i < self->table.column_count; i++) {
        if (strcmp(self->table.columns[i].name, name) == 0)
            return i;
    }
    if (!name)
        return -1;
    name = g_string_chunk_insert(self->names, name);
    struct column column = {name, name, "text", type, .type_modifier = -1, .not_null = not_null};
    g_array_append_val(self->columns, column);
    self->table.columns = (struct column *)(void *)self->columns->data;
    return self->table.column_count++;
}

/* The inbox finds the row to mark by an event's source, so there messages need one of their own. */
static char *source_for(const struct outboxes *outboxes, const struct table *table,
                        const char *database)
{
    const struct config *config = outboxes->config;
    GString *source = g_string_new(config->relay.source ? config->relay.source : database);
    g_string_replace(source, "{schema}", table->schema, 0);
    g_string_replace(source, "{table}", table->name, 0);
    if (sink_kind_of(config)->runs_handlers && outboxes_by_source(outboxes, source->str))
        g_string_append_printf(source, "/%s", table->sql_name);
    return g_string_free(source, FALSE);
}

static struct message_outbox *add_outbox(struct outboxes *outboxes, enum message_kind kind,
                                         const char *name, const char *database)
{
    const struct outbox_config *given = &outboxes->config->outbox;
    struct message_outbox *self = g_new(struct message_outbox, 1);
    *self = (struct message_outbox){
        .outbox = {.config = &self->config,
                   .name = name,
                   .index = outboxes->count + kind,
                   .after_publish = AFTER_KEEP,
                   .table = &self->table,
                   .layout = {&self->table, .time = -1, .status = -1, .sent_at = -1, .due = -1,
                              .id_count = 1}},
        .config = *outboxes->config,
        .table = {.schema = "walpost", .name = strchr(name, '.') + 1, .sql_name = name},
        .columns = g_array_new(FALSE, FALSE, sizeof(struct column)),
        .names = g_string_chunk_new(128),
    };
    self->config.outbox = (struct outbox_config){.headers = no_items,
                                                 .allow_types = given->allow_types,
                                                 .allow_topics = given->allow_topics};
    self->outbox.source = source_for(outboxes, &self->table, database);
    outboxes->messages[kind] = &self->outbox;
    return self;
}

static bool fits(const struct message_outbox *self, struct error *err)
{
    GUARD(encoder_free) struct encoder *encoder = encoder_new(&self->outbox, err);
    return encoder != NULL;
}

/* The options that shape a record. Each is a pointer. */
static const size_t record_options[] = {
    offsetof(struct config, outbox.topic),
    offsetof(struct config, outbox.key),
    offsetof(struct config, outbox.type),
    offsetof(struct config, outbox.payload),
    offsetof(struct config, outbox.headers),
    offsetof(struct config, debezium.route_column),
    offsetof(struct config, debezium.placements),
    offsetof(struct config, debezium.timestamp_column),
    offsetof(struct config, debezium.trace_column),
};

/* Where the options also describe something else, one that names a column which messages lack is
 * not meant for them, and its default holds. */
static bool take_record_options(struct message_outbox *self, const struct config *given,
                                bool must_fit, struct error *err)
{
    struct config *own = &self->config;
    own->outbox.topic = "{destination}";
    own->debezium.route_column = "aggregatetype";
    own->debezium.placements = no_items;
    own->debezium.timestamp_column = own->debezium.trace_column = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(record_options); i++) {
        void **option = G_STRUCT_MEMBER_P(own, record_options[i]);
        void *usual = *option;
        *option = G_STRUCT_MEMBER(void *, given, record_options[i]);
        if (!must_fit && !fits(self, err))
            *option = usual;
    }
    return fits(self, err);
}

static bool choose_column(const struct message_outbox *self, const char *name, const char *option,
                          bool must_fit, int *index, struct error *err)
{
    int found = name ? table_require_column(&self->table, name, option, err) : -1;
    if (found < 0 && name)
        return !must_fit;
    *index = found;
    return true;
}

static bool add_emit(struct outboxes *outboxes, const char *database, bool must_fit,
                     struct error *err)
{
    const struct outbox_config *given = &outboxes->config->outbox;
    struct message_outbox *self = add_outbox(outboxes, MESSAGES_OF_EMIT, EMIT_OUTBOX, database);
    struct layout *layout = &self->outbox.layout;
    add_column(self, "id", TYPE_UUID, true);
    add_column(self, "aggregatetype", TYPE_TEXT, false);
    layout->key = add_column(self, "aggregateid", TYPE_TEXT, false);
    layout->type = add_column(self, "type", TYPE_TEXT, true);
    layout->payload = add_column(self, "payload", TYPE_TEXT, true);
    add_column(self, "destination", TYPE_TEXT, true);
    add_column(self, "headers", TYPE_JSONB, false);
    layout->time = add_column(self, "created_at", TYPE_TIMESTAMPTZ, true);
    self->config.outbox.headers_column = "headers";
    return choose_column(self, given->key_column, "outbox.key_column", must_fit, &layout->key,
                         err) &&
           choose_column(self, given->type_column, "outbox.type_column", must_fit, &layout->type,
                         err) &&
           take_record_options(self, outboxes->config, must_fit, err);
}

/* A column for each member that the router reads, and a last one as in outbox/member_types.h. */
static bool add_debezium(struct outboxes *outboxes, const char *database, struct error *err)
{
    const struct outbox_config *given = &outboxes->config->outbox;
    struct message_outbox *self =
        add_outbox(outboxes, MESSAGES_OF_DEBEZIUM, DEBEZIUM_OUTBOX, database);
    struct debezium_config *router = &self->config.debezium;
    struct layout *layout = &self->outbox.layout;
    add_column(self, given->id_column, TYPE_TEXT, false);
    layout->payload = add_column(self, given->payload_column, TYPE_TEXT, false);
    layout->key = add_column(self, given->key_column, TYPE_TEXT, false);
    layout->type = add_column(self, given->type_column, TYPE_TEXT, false);
    add_column(self, router->route_column, TYPE_TEXT, false);
    add_column(self, router->trace_column, TYPE_TEXT, false);
    for (char **entry = router->placements; *entry; entry++) {
        enum place place = PLACE_HEADER;
        g_auto(GStrv) names = placement_parse(*entry, &place);
        add_column(self, names[0], place == PLACE_PARTITION ? TYPE_INT4 : TYPE_TEXT, false);
    }
    add_column(self, "(types)", TYPE_TEXT, false);
    /* Debezium takes a timestamp only from a column, and a message has none. */
    router->timestamp_column = NULL;
    return fits(self, err);
}

static bool refuse_table_options(const struct config *config, struct error *err)
{
    const struct outbox_config *outbox = &config->outbox;
    bool has_members = config->debezium.message_prefix != NULL;
    const struct {
        const char *key;
        bool is_used;
    } options[] = {
        {"id_column", !has_members && strcmp(outbox->id_column, "id") != 0},
        {"payload_column", !has_members && strcmp(outbox->payload_column, "payload") != 0},
        {"where", outbox->where},
        {"due_column", outbox->due_column},
        {"sent_at_column", outbox->sent_at_column},
        {"status_column", outbox->status_column},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        if (!options[i].is_used || !config_is_set(config, "outbox", options[i].key))
            continue;
        error_set(err, ERROR_CONFIG, "outbox.%s needs a table, and outbox.layout is messages",
                  options[i].key);
        return FAIL_HINT(err, "remove it, or set outbox.messages = true in place of the layout");
    }
    return true;
}

bool messages_add(struct outboxes *outboxes, const char *database, struct error *err)
{
    const struct config *config = outboxes->config;
    bool has_no_table = config->outbox.layout == LAYOUT_MESSAGES;
    bool reads_debezium = config->debezium.message_prefix != NULL;
    if (!outbox_config_has_messages(&config->outbox))
        return true;
    if (has_no_table && !refuse_table_options(config, err))
        return false;
    if (!add_emit(outboxes, database, has_no_table && !reads_debezium, err))
        return FAIL_PREFIX(err, "the options do not fit the messages of walpost.emit");
    if (reads_debezium && !add_debezium(outboxes, database, err))
        return FAIL_PREFIX(err, "the options do not fit the messages of debezium.message_prefix");
    return true;
}
