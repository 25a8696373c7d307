#include "outbox/names.h"

#include <string.h>

/* A name past PostgreSQL's 63 bytes is cut, and a hash keeps it apart from others. */
static void fit(char out[64], const char *stem, const char *suffix)
{
    if (g_snprintf(out, 64, "%s%s", stem, suffix) < 64)
        return;
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, stem, -1);
    g_snprintf(out, 64, "%.*s_%.8s%s", 54 - (int)strlen(suffix), stem, hash, suffix);
}

struct names names_resolve(const struct config *config, const char *database)
{
    g_autofree char *lower = g_ascii_strdown(database, -1);
    g_autofree char *usual =
        g_strconcat("walpost_", g_strcanon(lower, G_CSET_a_2_z G_CSET_DIGITS, '_'), NULL);
    struct names names;
    fit(names.slot, config->relay.slot ? config->relay.slot : usual, "");
    fit(names.replay_slot, names.slot, "_replay");
    fit(names.publication, config->relay.publication ? config->relay.publication : usual, "");
    return names;
}
