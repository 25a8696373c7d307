#include "login/postgres.h"

#include "login/aws_credentials.h"
#include "login/aws_profile.h"
#include "login/command.h"

#include <libpq-fe.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PQconninfoOption, PQconninfoFree)

/* As the URL has it, else as libpq's variables and defaults do. */
static const char *parameter(const PQconninfoOption *given, const PQconninfoOption *defaults,
                             const char *keyword)
{
    for (const PQconninfoOption *part = given; part && part->keyword; part++) {
        if (strcmp(part->keyword, keyword) == 0 && part->val && *part->val)
            return part->val;
    }
    return defaults ? parameter(defaults, NULL, keyword) : NULL;
}

static char *rds_token(const struct postgres_config *postgres, const char *url, struct error *err)
{
    g_autoptr(PQconninfoOption) given = PQconninfoParse(url ? url : "", NULL);
    g_autoptr(PQconninfoOption) defaults = PQconndefaults();
    const char *host = parameter(given, defaults, "host");
    const char *port = parameter(given, defaults, "port");
    const char *user = parameter(given, defaults, "user");
    if (!host || !user || strpbrk(host, ",/")) {
        error_set(err, ERROR_CONFIG,
                  "postgres.auth = aws_iam needs one host and a user in the URL");
        error_hint(err,
                   "a token is good for one endpoint, so name the instance's or the cluster's");
        return NULL;
    }
    g_autofree char *region = aws_region(postgres->aws_region, host, "postgres.aws_region", err);
    GUARD(aws_credentials_free)
    struct aws_credentials *credentials = region ? aws_credentials_get(region, NULL, err) : NULL;
    if (!credentials)
        return NULL;
    return aws_rds_token(credentials, region, host, port ? port : "5432", user,
                         g_get_real_time() / G_USEC_PER_SEC);
}

bool login_postgres_password(const struct postgres_config *postgres, const char *url,
                             char **password, struct error *err)
{
    *password = NULL;
    if (postgres->auth == POSTGRES_AUTH_AWS_IAM) {
        *password = rds_token(postgres, url, err);
        return *password != NULL;
    }
    if (postgres->password_command &&
        !(*password = command_output(postgres->password_command, NULL, err)))
        return FAIL_PREFIX(err, "postgres.password_command failed");
    return true;
}
