/* The threads that carry jobs out: SQL workers, the sender, and one that records what the sender
 * achieved. Each but the sender has a supervised connection. They start when there is work
 * for them. One thread calls these functions. */
#pragma once

#include "inbox/process/settle.h"

struct pool;

/* Borrows both. Fails with ERROR_CONFIG. */
struct pool *pool_open(const struct tables *tables, const struct routes *routes, struct error *err);
/* Cuts short what is under way. Jobs stay their submitter's to free. */
void pool_close(struct pool *pool);

int pool_worker_count(const struct pool *pool);

/* Ends the threads that have connections, until the next job. No job may be under way. */
void pool_rest(struct pool *pool);

/* The job is the pool's until pool_collect() returns it. */
void pool_submit(struct pool *pool, struct job *job);
/* A job that is over, or NULL. */
struct job *pool_collect(struct pool *pool);
/* Readable when there may be one, or a failure. */
int pool_fd(const struct pool *pool);
/* Fails once a thread has met an error that no retry can mend. */
MUST_CHECK bool pool_check(struct pool *pool, struct error *err);
