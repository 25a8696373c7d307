/* The replay slot. A slot cannot be rewound, so a second one trails the relay's by replay.window,
 * and a replay reads a temporary copy of it. */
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
