/* The thread that runs the ledger, so that one batch is settled while the next gathers. The other
 * calls come from one thread. */
#pragma once

#include "pipeline/ledger.h"

struct settler;

/* Has the ledger's connection to itself while a batch runs. */
struct settler *settler_new(struct ledger ledger);
/* Gives up a batch that is running, which ends the use of the connection. */
void settler_free(struct settler *settler);

/* Borrows both until settler_finished(). One batch at a time. */
void settler_start(struct settler *settler, struct source *source, const struct batch *batch);
/* Readable once the batch has finished. */
int settler_fd(const struct settler *settler);
/* True once for each batch. `*failure` is then NULL, or lasts until the next batch. */
bool settler_finished(struct settler *settler, const struct error **failure);
