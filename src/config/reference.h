/* The configuration reference, written from the option table. */
#pragma once

#include <glib.h>

/* Appends a Markdown heading and table for each section. */
void reference_append(GString *out);
