/* One line a message on standard error, as text or JSON. Any thread may log. Control characters
 * are escaped, so that users' text cannot forge a line. Never pass a payload or a secret. */
#pragma once

#include "base/error.h"

enum log_level {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR,
};

/* These concern the calling thread's pipeline, whose name is in each of its lines. */
void log_configure(enum log_level least, bool json);
/* From now on the log shows *** where a library or a server quotes `secret`. A very short one is
 * not hidden, because it would also match ordinary words, and their gaps would give it away. */
void log_hide(const char *secret);
/* A copy of `text` without those secrets, for text that is shown elsewhere than in the log. */
char *log_redact(const char *text);
void log_redact_error(struct error *err);

void log_write(enum log_level level, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Logs the error's text and hint. */
void log_failure(enum log_level level, const struct error *err);

#define log_debug(...) log_write(LOG_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_ERROR, __VA_ARGS__)
