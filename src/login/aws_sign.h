/* The tokens of Amazon MSK and RDS, which are URLs presigned with AWS's Signature Version 4. No I/O
 * and no clock. */
#pragma once

#include <stdint.h>

#define AWS_TOKEN_LIFETIME_S 900

struct aws_credentials {
    char *key_id, *secret;
    char *session_token; /* may be NULL */
    int64_t expires_s;   /* since 1970; 0 is never */
};

/* Both return a new string. */
char *aws_msk_token(const struct aws_credentials *credentials, const char *region, int64_t now_s);
char *aws_rds_token(const struct aws_credentials *credentials, const char *region, const char *host,
                    const char *port, const char *user, int64_t now_s);
