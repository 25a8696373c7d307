#include "suggest/names.h"

/* Globs, with the best first. */
static const char *const names[] = {
    [NAME_ID] = "id eventid messageid uuid guid outboxid",
    [NAME_PAYLOAD] = "payload *payload payload* body *body content data eventdata messagedata"
                     " serializedevent message event value",
    [NAME_HEADERS] = "headers *headers headersjson metadata *metadata meta attributes",
    [NAME_TOPIC] = "topic *topic topicname destination channel queuename queue stream subject"
                   " exchange",
    [NAME_TOPIC_STAND_IN] = "aggregatetype entitytype aggregate aggregatename name",
    [NAME_TYPE] = "type eventtype messagetype eventname messagename kind eventkind",
    [NAME_TYPE_HEADER] = "type *eventtype *msgtype *messagetype",
    [NAME_KEY] = "aggregateid key partitionkey messagekey eventkey kafkakey recordkey orderingkey"
                 " aggregatekey entityid streamid",
    [NAME_KEY_HEADER] = "key *kafkakey *partitionkey *partitionid *aggregateid",
    [NAME_TIME] = "createdat created* creation* occurred* insertedat inserted* timestamp eventtime*"
                  " added* enqueued* publicationdate time",
    [NAME_SENT_AT] = "sent* published* processed* dispatched* relayed* completion* completed*"
                     " delivered* handled* *sent *published *processed",
    [NAME_DUE] =
        "availableat dueat duedate duetime scheduledat scheduledfor scheduledtime deliverat"
        " sendat publishat notbefore visibleat runat deliverafter sendafter publishafter"
        " processafter",
    [NAME_GIVEN_UP_AT] = "abandonedat discardedat deadat deadletteredat cancelledat canceledat",
    [NAME_STATUS] = "status statusname *status state ispublished published isprocessed processed"
                    " issent sent isdispatched dispatched isdelivered delivered completed done",
    [NAME_AUDIENCE] = "listener listenerid transport target sink",
    [NAME_PENDING_VALUE] = "pending new created ready waiting queued scheduled unsent notsent"
                           " unpublished unprocessed started retry* resubmitted processing"
                           " inprogress inflight sending publishing locked claimed false 0",
    [NAME_SENT_VALUE] = "sent succeeded success completed complete done processed published"
                        " delivered dispatched true 1",
    [NAME_FAILED_VALUE] = "dead* failed error failure parked poison* abandoned",
};

int name_fit(enum name_kind kind, const char *name)
{
    g_autoptr(GString) bare = g_string_new(NULL);
    for (; *name; name++) {
        /* The sign keeps a status of -1 from reading as 1. */
        if (g_ascii_isalnum(*name) || (*name == '-' && bare->len == 0))
            g_string_append_c(bare, g_ascii_tolower(*name));
    }
    g_auto(GStrv) globs = g_strsplit(names[kind], " ", -1);
    for (int i = 0; globs[i]; i++) {
        if (g_pattern_match_simple(globs[i], bare->str))
            return 100 - i;
    }
    return 0;
}

bool name_is_plain(const char *text)
{
    return g_regex_match_simple("^[\\w-]+( [\\w-]+)*\\z", text, 0, 0);
}

static bool suits(enum name_kind kind, const struct column *column)
{
    bool is_time = type_is_time(column->type) || column->type == TYPE_INT8 ||
                   column->type == TYPE_NUMERIC || column->type == TYPE_FLOAT8;
    /* A number called "published" is a flag, while one called "published_at" is a time. */
    bool is_flag = !type_is_time(column->type) && name_fit(NAME_STATUS, column->name) > 0;
    switch (kind) {
    case NAME_TIME:
    case NAME_DUE:
        return is_time || column->type == TYPE_INT4;
    case NAME_SENT_AT:
    case NAME_GIVEN_UP_AT:
        return is_time && !is_flag && !column->not_null && !column->default_sql;
    case NAME_PAYLOAD:
    case NAME_HEADERS:
        return column->type == TYPE_TEXT || column->type == TYPE_VARCHAR ||
               column->type == TYPE_JSON || column->type == TYPE_JSONB ||
               (column->type == TYPE_BYTEA && kind == NAME_PAYLOAD);
    default:
        return !type_is_time(column->type);
    }
}

int name_find_column(const struct table *table, enum name_kind kind)
{
    int best = -1;
    int best_fit = 0;
    for (int i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        int fit = name_fit(kind, column->name);
        if (fit > best_fit && !column->generated && name_is_plain(column->name) &&
            suits(kind, column)) {
            best = i;
            best_fit = fit;
        }
    }
    return best;
}
