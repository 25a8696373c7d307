/* The timer moves scheduled events into their outboxes, and publishes waiting rows when they are
 * due. It runs only in the relay that holds the slot, with connections and a publisher of its own,
 * so that neither it nor the stream waits for the other. */
#pragma once

#include "relay/session.h"

struct timer;

/* Starts its thread, which reads only the parts of `session` that no longer change. */
struct timer *timer_start(const struct session *session);
/* Fails once the timer has ended with an error that must end the relay too. */
MUST_CHECK bool timer_check(struct timer *timer, struct error *err);
/* `patiently` gives the rows under way relay.stop_timeout to be settled. */
void timer_stop(struct timer *timer, bool patiently);

/* For a relay that runs to a given point. Both do all that is due, on the caller's thread. The
 * first comes before that point is chosen, and the second after the stream has reached it. */
MUST_CHECK bool timer_deliver_scheduled(const struct session *session, struct error *err);
MUST_CHECK bool timer_publish_waiting(const struct session *session, struct error *err);
