/* The replay slot. A slot cannot be rewound, so a second one trails the relay's by replay.window,
 * and a replay reads a temporary copy of it. This is also the home of walpost.waypoint, which says
 * when the relay was where. */
#pragma once

#include "outbox/names.h"
#include "relay/state.h"

/* Makes it as a copy of the relay's slot where it is missing or of no use, or drops it where
 * replay.window is 0. */
MUST_CHECK bool replay_slot_ensure(struct db *db, const struct config *config,
                                   const struct names *names, struct error *err);

/* Whether it holds more than replay.max_wal, and more than the relay's slot does. */
MUST_CHECK bool replay_slot_is_heavy(struct db *db, const struct config *config,
                                     const struct names *names, bool *heavy, struct error *err);

/* Whether it holds the WAL from `from` on, and may keep it now that the WAL ends at `end`. */
bool replay_slot_reaches(const struct config *config, const struct slot *replay_slot, lsn_t from,
                         lsn_t end);

/* Moves it up to where the relay was one window ago, or as far as replay.max_wal demands. */
MUST_CHECK bool replay_slot_follow(struct db *db, const struct config *config,
                                   const struct names *names, struct error *err);

/* How long ago the relay of `slot` passed `replay_lsn`, or -1 where that is not known. */
MUST_CHECK bool replay_slot_reach_ms(struct db *db, const char *slot, lsn_t replay_lsn,
                                     int64_t *reach_ms, struct error *err);

/* Fails with ERROR_OPERATOR where a relay is running, but does not or cannot move it. */
MUST_CHECK bool replay_slot_check(struct db *db, const struct config *config,
                                  const struct names *names, struct error *err);
