#include "import/steps.h"

static void append_keyword(GString *url, const char *keyword, const char *value)
{
    if (!value || !*value)
        return;
    g_autoptr(GString) escaped = g_string_new(value);
    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "'", "\\'", 0);
    bool is_word = !value[strspn(value, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-/")];
    g_string_append_printf(url, is_word ? "%s%s=%s" : "%s%s='%s'", url->len ? " " : "", keyword,
                           escaped->str);
}

/* Keywords rather than a URL: what a reference stands for cannot be percent-encoded now. */
static void import_connection(struct draft *draft)
{
    static const char *const keywords[][2] = {
        {"database.hostname", "host"},           {"database.port", "port"},
        {"database.dbname", "dbname"},           {"database.user", "user"},
        {"database.sslmode", "sslmode"},         {"database.sslrootcert", "sslrootcert"},
        {"database.sslcert", "sslcert"},         {"database.sslkey", "sslkey"},
        {"database.sslpassword", "sslpassword"},
    };
    g_autoptr(GString) url = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(keywords); i++) {
        const char *key = keywords[i][0];
        const char *value = draft_take(draft, CONNECTOR, key);
        bool is_required = strcmp(key, "database.hostname") == 0 || strstr(key, "dbname");
        if (is_required && (value ? !*value : !draft_peek(draft, CONNECTOR, key)))
            draft_refuse(draft, CONNECTOR, key, "it is missing");
        g_autofree char *lower = value ? g_ascii_strdown(value, -1) : NULL;
        if (lower && (g_str_has_suffix(lower, ".p12") || g_str_has_suffix(lower, ".pfx")))
            draft_refuse(draft, CONNECTOR, key,
                         "libpq does not read PKCS #12; convert it with `openssl pkcs12`, and name "
                         "the PEM files in database.sslcert and database.sslkey");
        bool folds = lower && strstr(key, "sslmode") && !strchr(value, '$');
        append_keyword(url, keywords[i][1], folds ? lower : value);
    }
    draft_set(draft, "postgres.url", url->str);
    draft_set(draft, "postgres.password", draft_take_exact(draft, CONNECTOR, "database.password"));
    if (g_strcmp0(draft_peek(draft, CONNECTOR, "database.sslfactory"), "") != 0)
        (void)draft_take_choice(
            draft, CONNECTOR, "database.sslfactory",
            "org.postgresql.ssl.LibPQFactory|org.postgresql.ssl.NonValidatingFactory");
}

static const char *take_or(struct draft *draft, const char *key, const char *fallback)
{
    const char *value = draft_take(draft, CONNECTOR, key);
    return value && *value ? value : fallback;
}

void import_database(struct draft *draft)
{
    import_connection(draft);
    const char *plugin = draft_take_choice(
        draft, CONNECTOR, "plugin.name",
        "pgoutput|decoderbufs|wal2json|wal2json_streaming=wal2json|wal2json_rds=wal2json|"
        "wal2json_rds_streaming=wal2json");
    const char *backfill = draft_take_choice(
        draft, CONNECTOR, "snapshot.mode",
        "initial=all|when_needed=all|always=always|exported=all|no_data=none|never=none");
    if (g_strcmp0(backfill, "always") == 0) {
        draft_note(draft, "snapshot.mode is always, but walpost publishes old rows only once.");
        backfill = "all";
    }
    const char *slot = take_or(draft, "slot.name", "debezium");
    const char *publication = take_or(draft, "publication.name", "dbz_publication");
    if (!plugin || strcmp(plugin, "decoderbufs") == 0) {
        draft_note(draft, "The connector uses decoderbufs, whose slot walpost cannot read. Run "
                          "`walpost init` without --adopt while Debezium still runs, and drop "
                          "Debezium's slot after the cut-over.");
        draft_set(draft, "relay.backfill", "none");
        return;
    }
    draft_set(draft, "relay.slot", slot);
    draft_set(draft, "relay.publication", strcmp(plugin, "pgoutput") == 0 ? publication : NULL);
    draft_set(draft, "relay.plugin", plugin);
    draft_set(draft, "relay.backfill", backfill ? backfill : "all");
}
