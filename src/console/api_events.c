#include "console/api_events.h"

#include "base/json.h"
#include "ops/events/search.h"
#include "ops/trace/trace.h"

enum {
    USUAL_ROWS = 50
};

bool request_filter(const struct request *request, struct event_filter *filter, struct error *err)
{
    *filter = (struct event_filter){.handlers = request_list(request, "handler"),
                                    .keys = request_list(request, "key"),
                                    .types = request_list(request, "type"),
                                    .topics = request_list(request, "topic"),
                                    .since = request_text(request, "since"),
                                    .before = request_text(request, "before"),
                                    .error = request_text(request, "error")};
    if (filter->error && request->hides_payloads)
        return FAIL(err, ERROR_CONFIG,
                    "error texts cannot be searched, as console.payloads = hide");
    return true;
}

bool request_page(const struct request *request, struct page *page, struct error *err)
{
    *page = (struct page){request_text(request, "cursor"), USUAL_ROWS};
    return request_number(request, "limit", 1, ROUTE_MOST_ROWS, &page->limit, err);
}

bool request_count(const struct request *request, int64_t *count, struct error *err)
{
    if (request_text(request, "count"))
        return request_number(request, "count", 1, G_MAXINT, count, err);
    error_set(err, ERROR_CONFIG, "this action needs `count`, the most that it may change");
    return FAIL_HINT(err, "get it from the route that ends in /count, with the same filter");
}

/* `filter` is filled in, and must last as long as the result. */
static struct events *open_chosen(const struct request *request, struct events_choice choice,
                                  struct event_filter *filter, struct error *err)
{
    if (!request_filter(request, filter, err))
        return NULL;
    choice.filter = filter;
    choice.ids = request_list(request, "id");
    choice.is_paged = true;
    GUARD(events_close) struct events *events = events_open(request->config, ROUTE_TIMEOUT_MS, err);
    if (!events || !events_choose(events, choice, err))
        return NULL;
    return g_steal_pointer(&events);
}

static bool put_events(struct request *request, unsigned states, bool is_oldest_first,
                       struct error *err)
{
    g_autoptr(GArray) notes = notes_new();
    struct search search = {.hides_errors = request->hides_payloads, .notes = notes};
    if (!request_page(request, &search.page, err) ||
        !request_bool(request, "thorough", &search.is_thorough, err))
        return false;
    search.page.is_oldest_first = is_oldest_first;
    struct event_filter filter;
    GUARD(events_close)
    struct events *events = open_chosen(request, (struct events_choice){states}, &filter, err);
    g_autoptr(PGresult) rows = events ? events_search(events, &search, err) : NULL;
    if (!rows)
        return false;
    page_put(request->reply, "events", &search.page, rows);
    notes_put(request->reply, notes);
    return true;
}

static bool list_events(struct request *request, struct error *err)
{
    char **names = request_list(request, "state");
    /* Events of the future would otherwise fill the first pages. */
    bool is_specific = request_text(request, "id") || request_list(request, "key");
    unsigned states = is_specific ? EVENT_ANY_STATE : EVENT_ANY_STATE & ~EVENT_SCHEDULED;
    if (names)
        states = 0;
    for (; names && *names; names++) {
        unsigned state = event_state_parse(*names, err);
        if (!state)
            return false;
        states |= state;
    }
    return put_events(request, states, false, err);
}

static bool list_scheduled(struct request *request, struct error *err)
{
    return put_events(request, EVENT_SCHEDULED, true, err);
}

static const struct events_choice cancellable = {EVENT_SCHEDULED, .only_steerable = true};

static bool count_scheduled(struct request *request, struct error *err)
{
    struct event_filter filter;
    int64_t count = 0;
    GUARD(events_close) struct events *events = open_chosen(request, cancellable, &filter, err);
    if (!events || !events_count(events, &count, err))
        return false;
    json_put_number(request->reply, "count", count);
    return true;
}

static bool cancel_scheduled(struct request *request, struct error *err)
{
    int64_t confirmed = 0;
    if (!request_count(request, &confirmed, err))
        return false;
    struct event_filter filter;
    GUARD(events_close) struct events *events = open_chosen(request, cancellable, &filter, err);
    if (!events)
        return false;
    events->db->timeout_ms = ACTION_TIMEOUT_MS;
    int64_t count = 0;
    if (!events_confirm(events, confirmed, err) || !events_cancel(events, &count, err))
        return false;
    if (count == 0)
        return FAIL(err, ERROR_FAILED, "too late: it has been delivered");
    json_put_number(request->reply, "count", count);
    return true;
}

static bool trace(struct request *request, struct error *err)
{
    struct trace_query query = {request_text(request, "id"),
                                request_text(request, "key"),
                                request_text(request, "pipeline"),
                                request_list(request, "topic"),
                                request_text(request, "since"),
                                .asks_kafka = true,
                                .hides_errors = request->hides_payloads,
                                .timeout_ms = ROUTE_TIMEOUT_MS};
    if (!query.id == !query.key)
        return FAIL(err, ERROR_CONFIG, "a trace takes either `id` or `key`");
    query.shows_payload = query.id && !request->hides_payloads;
    if (!request_bool(request, "kafka", &query.asks_kafka, err) ||
        !request_bool(request, "thorough", &query.is_thorough, err))
        return false;
    return trace_run(request->entries, &query, request->reply, err);
}

#define FILTER "key[] type[] topic[] since before"

const struct route event_routes[] = {
    {"GET", "/api/trace", trace, "id key pipeline topic[] since kafka thorough"},
    {"GET", "/api/pipelines/{pipeline}/events", list_events,
     FILTER " id state[] handler[] error thorough limit cursor"},
    {"GET", "/api/pipelines/{pipeline}/scheduled", list_scheduled,
     FILTER " id[] thorough limit cursor"},
    {"GET", "/api/pipelines/{pipeline}/scheduled/count", count_scheduled, FILTER " id[]"},
    {"POST", "/api/pipelines/{pipeline}/scheduled/cancel", cancel_scheduled, FILTER " id[] count",
     "events cancel"},
    {0},
};
