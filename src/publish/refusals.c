/* What the publisher does with an event that cannot be published. */
#include "base/clock.h"
#include "base/text.h"
#include "parked/parked.h"
#include "publish/publisher_parts.h"

enum {
    COUNT_MS = 1000,
    RESEND_MS = 5000,
};

static char *valid_text(struct slice text)
{
    return text.data ? g_utf8_make_valid(text.data, (gssize)text.size) : NULL;
}

static char *with_hint(const char *text, const char *hint)
{
    g_autofree char *whole = *hint ? g_strdup_printf("%s (hint: %s)", text, hint) : g_strdup(text);
    return g_utf8_make_valid(whole, -1);
}

void refusals_add(struct publisher *publisher, uint64_t ticket, const struct error *why,
                  bool by_sink)
{
    struct pending_event *pending = window_item(publisher->window, ticket);
    pending->refusal = g_new(struct refusal, 1);
    *pending->refusal = (struct refusal){with_hint(error_text_for_event(why), why->hint),
                                         with_hint(why->text, why->hint), .by_sink = by_sink};
    g_array_append_val(publisher->refused, ticket);
}

/* Encoding again finds these, which spares every other event a copy of them. */
static void describe(struct publisher *publisher, struct pending_event *pending)
{
    struct encoded encoded;
    publisher_encode_again(publisher, pending, &encoded);
    pending->refusal->topic = valid_text(encoded.record.topic);
    pending->refusal->type = valid_text(encoded.event.type);
    pending->refusal->key = valid_text(encoded.event.key);
}

static void halt_at(struct publisher *publisher, uint64_t ticket)
{
    const struct pending_event *pending = window_item(publisher->window, ticket);
    if (ticket >= publisher->end_ticket)
        return;
    refusal_describe(&publisher->halt, "could not publish", pending->id.data,
                     pending->refusal->topic, pending->refusal->cause);
    error_hint(&publisher->halt, "nothing past it is confirmed; mend the cause, or set "
                                 "relay.on_bad_event = park to go on without it");
    publisher->halted = true;
    publisher->end_ticket = ticket;
}

static void let_pass_or_hold(struct publisher *publisher, uint64_t ticket)
{
    struct parking *parking = &publisher->parking;
    const struct pending_event *pending = window_item(publisher->window, ticket);
    int64_t limit = publisher->plan.park_limit;
    if (limit > 0 && parking->stored + parking->unsettled >= limit) {
        if (!parking->is_waiting)
            parking->resend_due_ms = clock_ms() + RESEND_MS;
        parking->is_waiting = true;
        g_array_append_val(parking->held, ticket);
        return;
    }
    parking->unsettled++;
    refusal_log_add(publisher->refusal_log, pending->id.data, pending->refusal->topic,
                    pending->refusal->cause);
    window_ack(publisher->window, ticket);
}

void refusals_judge(struct publisher *publisher)
{
    for (guint i = 0; i < publisher->refused->len; i++) {
        uint64_t ticket = g_array_index(publisher->refused, uint64_t, i);
        describe(publisher, window_item(publisher->window, ticket));
        if (publisher->plan.on_refusal == REFUSAL_STOPS)
            halt_at(publisher, ticket);
        else
            let_pass_or_hold(publisher, ticket);
    }
    g_array_set_size(publisher->refused, 0);
}

static int compare_tickets(const void *a, const void *b)
{
    const uint64_t *first = a;
    const uint64_t *second = b;
    return (*first > *second) - (*first < *second);
}

/* Empties the list of held events, and returns them oldest first. */
static GArray *take_held(struct parking *parking)
{
    GArray *held = parking->held;
    parking->held = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_array_sort(held, compare_tickets);
    return held;
}

static void report_wait(struct publisher *publisher)
{
    struct parking *parking = &publisher->parking;
    const struct pending_event *first =
        window_item(publisher->window, g_array_index(parking->held, uint64_t, 0));
    struct error why;
    refusal_describe(&why, "there is no room to park", first->id.data, first->refusal->topic,
                     first->refusal->cause);
    error_prefix(&why, "relay.park_limit = %s is reached",
                 number_text(publisher->plan.park_limit).text);
    error_hint(&why,
               "mend the cause, or make room with `walpost dead retry` or `walpost dead discard`");
    parking->health = health_get("parking");
    health_down(parking->health, &why);
}

/* An operator may have retried or discarded dead letters. */
static bool park_what_fits(struct publisher *publisher, struct error *err)
{
    struct parking *parking = &publisher->parking;
    const struct checkpoint_target *target = &publisher->plan.target;
    parking->count_due_ms = clock_ms() + COUNT_MS;
    if (!parked_count(target->db, target->slot, &parking->stored, err))
        return false;
    g_autoptr(GArray) held = take_held(parking);
    for (guint i = 0; i < held->len; i++)
        let_pass_or_hold(publisher, g_array_index(held, uint64_t, i));
    if (parking->held->len > 0)
        report_wait(publisher);
    return true;
}

/* A sink takes only rising tickets, and remembers a topic as missing, so this opens a new one. */
static bool resend(struct publisher *publisher, struct error *err)
{
    struct parking *parking = &publisher->parking;
    parking->resend_due_ms = clock_ms() + RESEND_MS;
    if (!publisher_open_sink(publisher, err))
        return false;
    g_autoptr(GArray) held = take_held(parking);
    for (guint i = 0; i < held->len; i++) {
        uint64_t ticket = g_array_index(held, uint64_t, i);
        struct pending_event *pending = window_item(publisher->window, ticket);
        struct encoded encoded;
        if (pending->refusal->by_sink && publisher_encode_again(publisher, pending, &encoded)) {
            g_clear_pointer(&pending->refusal, refusal_free);
            publisher_send(publisher, ticket, &encoded);
        } else {
            g_array_append_val(parking->held, ticket);
        }
    }
    return true;
}

bool refusals_tend(struct publisher *publisher, struct error *err)
{
    struct parking *parking = &publisher->parking;
    int64_t now_ms = clock_ms();
    refusal_log_tend(publisher->refusal_log, now_ms);
    if (!parking->is_waiting)
        return true;
    /* The checkpointer has the connection while it settles a batch. */
    if (parking->held->len > 0 && !publisher->settling && now_ms >= parking->count_due_ms &&
        !park_what_fits(publisher, err))
        return false;
    if (publisher->under_way > 0)
        return true;
    if (parking->held->len > 0)
        return now_ms < parking->resend_due_ms || resend(publisher, err);
    parking->is_waiting = false;
    if (parking->health)
        health_up(parking->health);
    g_clear_pointer(&parking->health, health_retire);
    return true;
}
