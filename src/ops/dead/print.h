/* Dead letters for people to read. Each takes a letter as letters_list() gives it, and escapes what
 * would let an event's text steer the terminal. No I/O. */
#pragma once

#include <glib.h>

void print_heading(GString *out);
/* One line under that heading. */
void print_summary(GString *out, const char *letter);
/* A line for each field. */
void print_whole(GString *out, const char *letter);
