/* Signatures as Standard Webhooks 1.0 defines them (https://www.standardwebhooks.com). No I/O. */
#pragma once

#include "base/error.h"
#include "replication/slice.h"

/* Reads secrets such as whsec_BASE64, with commas or blanks between them. Fails with ERROR_CONFIG
 * and quotes none. Free the result with g_ptr_array_unref(). */
GPtrArray *signature_keys(const char *secrets, struct error *err);

/* Appends the value of webhook-signature: one signature for each key. */
void signature_append(GString *out, const GPtrArray *keys, struct slice id, const char *timestamp,
                      struct slice body);
