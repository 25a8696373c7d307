/* Runs many libcurl transfers at once for one thread. Most share a multi handle. One that blocks
 * gets a thread of its own: libcurl waits for a mail server's last replies without returning, which
 * would hold up every other transfer. */
#pragma once

#include "base/error.h"
#include "base/guard.h"

#include <curl/curl.h>

struct transfers;

struct transfers *transfers_new(void);
/* Breaks off what still runs. The easy handles stay the caller's, to be freed after this. */
void transfers_free(struct transfers *transfers);
GUARD_DEFINE(transfers, transfers_free)

/* The caller leaves `easy` alone until transfers_next_done() returns it. */
void transfers_start(struct transfers *transfers, CURL *easy, bool blocks);

/* Waits until there is work, one of `fds` is ready, transfers_wake() is called or the time is up,
 * and moves the transfers on. */
MUST_CHECK bool transfers_turn(struct transfers *transfers, struct curl_waitfd *fds,
                               unsigned fd_count, int timeout_ms, struct error *err);
/* Any thread may call this. */
void transfers_wake(struct transfers *transfers);

/* A finished transfer, or NULL. Call until NULL after each turn. */
CURL *transfers_next_done(struct transfers *transfers, CURLcode *result);
