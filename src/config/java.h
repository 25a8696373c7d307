/* The two syntaxes in which Kafka's Java clients keep their settings. No I/O. */
#pragma once

#include <glib.h>

/* Reads UTF-8 text as java.util.Properties does. Returns a table of strings; the last of two equal
 * keys wins. */
GHashTable *java_properties_parse(const char *text);

/* The value of an option, such as "password", in a JAAS login entry, or NULL. The caller frees it.
 */
char *java_jaas_option(const char *entry, const char *name);
