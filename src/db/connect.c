#include "db/connect.h"

#include "config/rotation.h"
#include "login/postgres.h"

static PGconn *connect_to(const struct postgres_config *postgres, enum db_route route,
                          struct error *err)
{
    const char *url =
        route != DB_POOLED && postgres->replication_url ? postgres->replication_url : postgres->url;
    g_autofree char *fresh_password = NULL;
    if (!login_postgres_password(postgres, url, &fresh_password, err))
        return NULL;
    /* The URL overrides what stands before dbname, and is overridden by what follows. */
    const char *const pairs[][2] = {
        {"fallback_application_name", "walpost"},
        {"connect_timeout", "5"},
        {"keepalives_idle", "10"},
        {"keepalives_interval", "2"},
        {"tcp_user_timeout", "20000"},
        {"target_session_attrs", "primary"},
        {"password", postgres->password},
        {"dbname", url},
        {"password", fresh_password},
        {"client_encoding", "UTF8"},
        {"replication", route == DB_REPLICATION ? "database" : NULL},
    };
    const char *keys[G_N_ELEMENTS(pairs) + 1] = {0};
    const char *values[G_N_ELEMENTS(pairs) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        keys[i] = pairs[i][0];
        values[i] = pairs[i][1];
    }
    return PQconnectdbParams(keys, values, 1);
}

PGconn *connect_by_route(const struct config *config, enum db_route route, struct error *err)
{
    if (config_revision(config, "postgres") == 0)
        return connect_to(&config->postgres, route, err);
    GUARD(config_free) struct config *current = config_reread(config, err);
    if (current)
        return connect_to(&current->postgres, route, err);
    /* The file can be put right while the process runs. */
    err->kind = ERROR_TRANSIENT;
    return NULL;
}

const char *connect_advice(const char *refusal)
{
    static const char *const causes[][2] = {
        {"password", "check the user and the password in [postgres]"},
        {"authentication failed", "check the user and the password in [postgres]"},
        {"certificate", "the URL must name the host as the server's certificate does, and its CA "
                        "as sslrootcert"},
        {"pg_hba.conf", "add sslmode=verify-full to the URL if the server wants TLS, or let the "
                        "role in with a line in pg_hba.conf"},
        {"does not exist", "check the database and the user in postgres.url"},
        {"hot standby", "name the primary in postgres.url, or all hosts, comma separated"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
        if (strstr(refusal, causes[i][0]))
            return causes[i][1];
    }
    return "check postgres.url, and that the server is up";
}
