#include "config/postgres.h"

#include <libpq-fe.h>
#include <string.h>

#define FIELD(name) offsetof(struct postgres_config, name)

static const struct option options[] = {
    {"url", OPTION_TEXT, FIELD(url), "",
     "A libpq URL or keyword string. libpq's own variables and files, such as `PGHOST` and "
     "`~/.pgpass`, fill in the rest. With several hosts, the one that takes writes is used.",
     .secret = true},
    {"replication_url", OPTION_TEXT, FIELD(replication_url), "",
     "A direct connection, for when `url` leads through a pooler. The stream, LISTEN and session "
     "locks use it; connections by `url` keep no session state.",
     .secret = true},
    {"password", OPTION_TEXT, FIELD(password), "", "The password, for a URL that has none.",
     .secret = true},
    {"password_command", OPTION_TEXT, FIELD(password_command), "",
     "A shell command that prints the password. It runs for each new connection, for 10 s at "
     "most."},
    {"auth", OPTION_CHOICE, FIELD(auth), "password",
     "With `aws_iam`, each connection logs in to Amazon RDS with a new token.",
     .choices = "password|aws_iam"},
    {"aws_region", OPTION_TEXT, FIELD(aws_region), "",
     "The region of `aws_iam`, where neither the host's name nor `AWS_REGION` says it."},
    {0},
};

/* libpq's messages quote the string or a piece of it, and with that perhaps the password, so
 * strings that would draw such a message are refused first. */
static bool is_well_formed(const char *url)
{
    PQconninfoOption *parts = PQconninfoParse(url, NULL);
    bool ok = parts != NULL;
    for (const PQconninfoOption *part = parts; ok && part->keyword; part++) {
        if (!part->val)
            continue;
        if (strcmp(part->keyword, "host") == 0)
            ok = !*part->val || !strchr(part->val + 1, '@');
        else if (strcmp(part->keyword, "port") == 0)
            ok = strspn(part->val, "0123456789,") == strlen(part->val);
    }
    PQconninfoFree(parts);
    return ok;
}

static bool check_url(const char *key, const char *url, struct error *err)
{
    if (!url || is_well_formed(url))
        return true;
    error_set(err, ERROR_CONFIG, "postgres.%s is not a connection string that libpq reads", key);
    if (g_str_has_prefix(url, "jdbc:"))
        return FAIL_HINT(err, "leave out jdbc: and the parameters that only Java's driver knows");
    return FAIL_HINT(err,
                     "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE; percent-encode @, / "
                     "and %% in a password, or put it in postgres.password");
}

static bool check(const struct config *config G_GNUC_UNUSED, const void *values, struct error *err)
{
    const struct postgres_config *postgres = values;
    int logins = !!postgres->password + !!postgres->password_command +
                 (postgres->auth == POSTGRES_AUTH_AWS_IAM);
    if (logins > 1)
        return FAIL(err, ERROR_CONFIG,
                    "[postgres] takes only one of password, password_command and auth = aws_iam");
    if (!check_url("url", postgres->url, err))
        return false;
    return check_url("replication_url", postgres->replication_url, err);
}

static const char *part_of(const PQconninfoOption *parts, const char *keyword,
                           const char *otherwise)
{
    for (; parts && parts->keyword; parts++) {
        if (strcmp(parts->keyword, keyword) == 0 && parts->val && *parts->val)
            return parts->val;
    }
    return otherwise;
}

char *postgres_slot_address(const struct postgres_config *postgres, const char *slot)
{
    const char *url = postgres->replication_url ? postgres->replication_url : postgres->url;
    PQconninfoOption *parts = PQconninfoParse(url ? url : "", NULL);
    const char *database = part_of(parts, "dbname", g_getenv("PGDATABASE"));
    g_autofree char *usual =
        g_strconcat("walpost_", database ? database : part_of(parts, "user", ""), NULL);
    char *address = g_strjoin("\n", part_of(parts, "service", ""),
                              part_of(parts, "hostaddr", part_of(parts, "host", "")),
                              part_of(parts, "port", "5432"), slot ? slot : usual, NULL);
    PQconninfoFree(parts);
    return address;
}

const struct section postgres_section = {"postgres", "The database.", options, check};
