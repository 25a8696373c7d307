#include "inbox/handlers/attempt.h"

struct attempt *attempt_new(struct attempt_listener *listener, struct endpoint *endpoint,
                            struct delivery *delivery)
{
    struct attempt *attempt = g_new(struct attempt, 1);
    int64_t now_us = g_get_monotonic_time();
    *attempt = (struct attempt){listener, delivery, endpoint_ref(endpoint), now_us,
                                now_us + endpoint->handler->timeout_ms * 1000};
    return attempt;
}

bool attempt_prepare(struct attempt *attempt, CURL *easy)
{
    const struct endpoint *endpoint = attempt->endpoint;
    struct verdict *verdict = &attempt->delivery->verdict;
    attempt->transfer.easy = easy;
    endpoint_set_up(endpoint, &attempt->transfer);
    struct fields fields = fields_of_event(&attempt->delivery->event);
    *verdict = (struct verdict){.outcome = OUTCOME_DEAD};
    attempt->call =
        endpoint->kind->prepare(endpoint->state, &fields, &attempt->transfer, &verdict->why);
    return attempt->call != NULL;
}

void attempt_judge(struct attempt *attempt, CURLcode result)
{
    struct transfer *transfer = &attempt->transfer;
    struct verdict *verdict = &attempt->delivery->verdict;
    bool broken_off = result == CURLE_ABORTED_BY_CALLBACK;
    transfer->result = broken_off ? CURLE_OPERATION_TIMEDOUT : result;
    if (broken_off)
        transfer->reason[0] = '\0';
    *verdict = (struct verdict){.outcome = result == CURLE_OK ? OUTCOME_DONE : OUTCOME_RETRY};
    if (broken_off && attempt->listener->closing) {
        error_set(&verdict->why, ERROR_TRANSIENT, "the attempt was cut short by a stop");
    } else if (result != CURLE_OK) {
        verdict->receiver = RECEIVER_DOWN;
        endpoint_explain(attempt->endpoint, transfer, &verdict->why);
    }
    if (attempt->call)
        attempt->endpoint->kind->judge(attempt->call, transfer, verdict);
}

void attempt_release(struct attempt *attempt)
{
    if (attempt->call)
        attempt->endpoint->kind->release(attempt->call);
    attempt->call = NULL;
}

void attempt_finish(struct attempt *attempt)
{
    attempt_release(attempt);
    endpoint_unref(attempt->endpoint);
    attempt->delivery->duration_us = g_get_monotonic_time() - attempt->started_us;
    attempt->listener->done(attempt->listener->context, attempt->delivery);
    g_free(attempt->token);
    g_free(attempt);
}
