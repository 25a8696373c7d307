/* How a call fails. It returns false or NULL and fills the caller's error; callers add context,
 * and whoever decides what happens next logs it, once. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define MUST_CHECK G_GNUC_WARN_UNUSED_RESULT

enum error_kind {
    ERROR_TRANSIENT, /* trying again may help; exit 1 where nothing does */
    ERROR_FAILED,    /* the command failed, or a check found faults; exit 1 */
    ERROR_BAD_EVENT, /* this one event can never succeed */
    ERROR_CONFIG,    /* usage or configuration; exit 2 */
    ERROR_OPERATOR,  /* a person must act; exit 3 */
    ERROR_GAP,       /* events may have been missed, so `recover` is needed; exit 3 */
};

struct error {
    enum error_kind kind;
    char sqlstate[6]; /* empty unless PostgreSQL raised it */
    char text[1024];
    char hint[768];
    /* A server's own words where they may quote an event. They are never logged; see
     * error_text_for_event(). */
    char withheld[512];
};

/* Replaces all of `err`. Text that is too long is cut. */
void error_set(struct error *err, enum error_kind kind, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void error_hint(struct error *err, const char *format, ...) G_GNUC_PRINTF(2, 3);
void error_withhold(struct error *err, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Puts "<context>: " before the text. */
void error_prefix(struct error *err, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The text to store as an event's last error, where quoting the event does no harm. */
const char *error_text_for_event(const struct error *err);
int error_exit_code(const struct error *err);

/* The same calls as false expressions: `return FAIL(err, ERROR_CONFIG, "...")`. */
#define FAIL(err, ...) (error_set(err, __VA_ARGS__), false)
#define FAIL_HINT(err, ...) (error_hint(err, __VA_ARGS__), false)
#define FAIL_PREFIX(err, ...) (error_prefix(err, __VA_ARGS__), false)
