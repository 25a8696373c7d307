/* The thread that runs the checkpoint, so that one batch is settled while the next gathers. The
 * other calls come from one thread. */
#pragma once

#include "publish/checkpoint.h"

struct checkpointer;

/* Has the checkpoint's connection to itself while a batch runs. */
struct checkpointer *checkpointer_new(struct checkpoint_target target);
/* Gives up a batch that is running, which ends the use of the connection. */
void checkpointer_free(struct checkpointer *checkpointer);

/* Borrows both until checkpointer_finished(). One batch at a time. */
void checkpointer_start(struct checkpointer *checkpointer, struct source *source,
                        const struct checkpoint *batch);
/* Readable once the batch has finished. */
int checkpointer_fd(const struct checkpointer *checkpointer);
/* As checkpoint_write() has left it. Ask only between batches. */
bool checkpointer_is_stale(const struct checkpointer *checkpointer);
/* True once for each batch. `*failure` is then NULL, or lasts until the next batch. */
bool checkpointer_finished(struct checkpointer *checkpointer, const struct error **failure);
