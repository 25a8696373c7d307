#include "publish/refusal_log.h"

#include "base/clock.h"
#include "base/text.h"

enum {
    SUMMARY_MS = 60000,
    LINES_A_CAUSE = 5,
    /* A cause names a topic or a type, which the application may make up for each event. */
    MOST_CAUSES = 20,
};

struct cause {
    char *key, *text;
    int lines;
    int64_t unlogged;
};

struct refusal_log {
    enum log_level level;
    const char *verb;
    struct cause causes[MOST_CAUSES];
    int cause_count;
    int64_t others;
    int64_t summary_ms;
};

struct refusal_log *refusal_log_new(enum log_level level, const char *verb)
{
    struct refusal_log *log = g_new(struct refusal_log, 1);
    *log = (struct refusal_log){level, verb, .summary_ms = clock_ms() + SUMMARY_MS};
    return log;
}

/* A cause that has fallen quiet is forgotten, so that its return is logged at once. */
static void summarize(struct refusal_log *log, bool forget_all)
{
    int kept = 0;
    for (int i = 0; i < log->cause_count; i++) {
        struct cause cause = log->causes[i];
        if (cause.unlogged > 0)
            log_write(log->level, "%s %s%s", log->verb,
                      count_text(cause.unlogged, "more event").text, cause.text);
        if (cause.unlogged > 0 && !forget_all) {
            cause.unlogged = 0;
            log->causes[kept++] = cause;
        } else {
            g_free(cause.key);
            g_free(cause.text);
        }
    }
    log->cause_count = kept;
    if (log->others > 0)
        log_write(log->level, "%s %s for other causes", log->verb,
                  count_text(log->others, "event").text);
    log->others = 0;
}

void refusal_log_free(struct refusal_log *log)
{
    summarize(log, true);
    g_free(log);
}

void refusal_log_tend(struct refusal_log *log, int64_t now_ms)
{
    if (now_ms < log->summary_ms)
        return;
    summarize(log, false);
    log->summary_ms = now_ms + SUMMARY_MS;
}

static char *cause_text(const char *topic, const char *cause)
{
    return topic ? g_strdup_printf(" for topic \"%.250s\": %s", topic, cause)
                 : g_strconcat(": ", cause, NULL);
}

void refusal_describe(struct error *err, const char *verb, const char *id, const char *topic,
                      const char *cause)
{
    g_autofree char *text = cause_text(topic, cause);
    error_set(err, ERROR_OPERATOR, "%s event %.200s%s", verb, id ? id : "NULL", text);
}

/* Events that differ only in their sizes and offsets have one cause. */
static char *key_of(const char *topic, const char *cause)
{
    GString *key = g_string_new(topic);
    for (; *cause; cause++) {
        if (!g_ascii_isdigit(*cause))
            g_string_append_c(key, *cause);
    }
    return g_string_free(key, FALSE);
}

static struct cause *find_cause(struct refusal_log *log, const char *topic, const char *text)
{
    g_autofree char *key = key_of(topic, text);
    for (int i = 0; i < log->cause_count; i++) {
        if (strcmp(log->causes[i].key, key) == 0)
            return &log->causes[i];
    }
    if (log->cause_count == MOST_CAUSES)
        return NULL;
    log->causes[log->cause_count] = (struct cause){g_steal_pointer(&key), cause_text(topic, text)};
    return &log->causes[log->cause_count++];
}

void refusal_log_add(struct refusal_log *log, const char *id, const char *topic, const char *cause)
{
    struct cause *known = find_cause(log, topic, cause);
    if (!known) {
        log->others++;
    } else if (known->lines == LINES_A_CAUSE) {
        known->unlogged++;
    } else {
        struct error line;
        refusal_describe(&line, log->verb, id, topic, cause);
        log_failure(log->level, &line);
        known->lines++;
    }
}
