/* A template for mail addresses, such as `{payload.name} <{payload.email}>, desk@example.com`.
 * It is taken apart before any field is filled in, so a field is a name or one address and can
 * never add another. No I/O. */
#pragma once

#include "inbox/handlers/message/fields.h"

/* Fails with ERROR_CONFIG. Free the result with g_ptr_array_unref(). */
GPtrArray *mailboxes_compile(const char *text, struct error *err);

/* Appends a header's value to `header`, and each bare address, as a new string, to `addresses`.
 * Where they are `optional`, one whose address comes out empty is left out. Fails with
 * ERROR_BAD_EVENT. */
MUST_CHECK bool mailboxes_render(const GPtrArray *mailboxes, bool optional, struct fields *fields,
                                 GString *header, GPtrArray *addresses, struct error *err);
