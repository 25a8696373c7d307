/* Finds AWS credentials where AWS's own tools do, apart from an EC2 instance's metadata. Any thread
 * may call it. */
#pragma once

#include "base/error.h"
#include "base/guard.h"
#include "login/aws_sign.h"

#include <stdatomic.h>

/* Temporary ones are kept, and renewed well before they run out. It may block for some seconds, or
 * until `*cancel`, which may be NULL, is true. Fails with ERROR_TRANSIENT. */
struct aws_credentials *aws_credentials_get(const char *region, const atomic_bool *cancel,
                                            struct error *err);
void aws_credentials_free(struct aws_credentials *credentials);
GUARD_DEFINE(aws_credentials, aws_credentials_free)
