/* The thread that looks after the database while the relay streams. It moves the replay slot, looks
 * for rows that the stream has missed, and starts the timer once that is needed. It cuts the stream
 * as soon as the server shuts down or would make commits wait for it, because a fast shutdown waits
 * for the stream to be confirmed, which needs Kafka. */
#pragma once

#include "relay/session.h"

struct watchdog;

/* Has session->db to itself, and needs session->replication open, until watchdog_stop(). */
struct watchdog *watchdog_start(struct session *session);
/* Fails once it has cut the stream, with the reason. */
MUST_CHECK bool watchdog_check(struct watchdog *watchdog, struct error *err);
/* `patiently` lets it finish its round, so that short runs move the replay slot too. */
void watchdog_stop(struct watchdog *watchdog, bool patiently);
