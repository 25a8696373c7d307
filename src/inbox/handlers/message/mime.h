/* Writes UTF-8 text into a mail message, in ASCII and within its line limits, so that no text can
 * end a header or the message. No I/O. */
#pragma once

#include "replication/slice.h"

#include <glib.h>

/* The value of an unstructured header such as Subject. */
void mime_append_text(GString *out, const char *text);
/* The name before an address. */
void mime_append_name(GString *out, const char *name);
/* The parameter of a Content-Disposition that gives a file's name. */
void mime_append_filename(GString *out, const char *name);
/* Undoes the encoding of those headers, for a person to read. The caller frees the result. */
char *mime_readable(const char *header);
/* A quoted-printable body. Each kind of line break becomes CRLF, no line starts with a dot, and
 * the last line is ended. */
void mime_append_body(GString *out, struct slice text);
