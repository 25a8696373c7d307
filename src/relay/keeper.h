/* The thread that looks after the database while the relay streams. It moves the replay slot, looks
 * for stragglers, and cuts the stream as soon as the server shuts down or would make commits wait
 * for it: a fast shutdown waits for a stream's confirmation, which needs Kafka. */
#pragma once

#include "relay/site.h"

struct keeper;

/* Has site->db to itself, and needs site->replication open, until keeper_stop(). */
struct keeper *keeper_start(struct site *site);
/* Fails once it has cut the stream, with the reason. */
MUST_CHECK bool keeper_check(struct keeper *keeper, struct error *err);
/* `patiently` lets it finish its round, so that short runs move the replay slot too. */
void keeper_stop(struct keeper *keeper, bool patiently);
