/* What the files of this folder share. */
#pragma once

/* The table of the letter with that alias. Earlier versions parked events without it. */
#define PARKED_OUTBOX(alias)                                                                       \
    "coalesce(" alias ".outbox, (SELECT coalesce(r.first_outbox, r.outbox)"                        \
    " FROM walpost.relay r WHERE r.slot = " alias ".slot))"
