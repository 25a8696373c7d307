#include "ops/trace/story.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "config/config.h"

struct story *story_new(const char *id)
{
    struct story *story = g_new(struct story, 1);
    *story = (struct story){.tokens = g_string_new("{}"),
                            .rows = g_hash_table_new(g_str_hash, g_str_equal),
                            .steps = g_array_new(FALSE, FALSE, sizeof(struct step)),
                            .told = g_hash_table_new(g_str_hash, g_str_equal),
                            .partition = -1,
                            .offset = -1,
                            .texts = g_string_chunk_new(1024)};
    story->id = story_copy(story, slice_of(id));
    return story;
}

void story_free(struct story *story)
{
    g_string_free(story->tokens, TRUE);
    g_hash_table_unref(story->rows);
    g_array_unref(story->steps);
    g_hash_table_unref(story->told);
    g_string_chunk_free(story->texts);
    g_free(story);
}

const char *story_copy(struct story *story, struct slice text)
{
    if (!text.data)
        return NULL;
    g_autofree char *valid = g_utf8_make_valid(text.data, (gssize)text.size);
    return g_string_chunk_insert(story->texts, valid);
}

G_GNUC_PRINTF(2, 0)
static const char *format_text(struct story *story, const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    return story_copy(story, slice_of(text));
}

const char *story_text(struct story *story, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_text(story, format, arguments);
    va_end(arguments);
    return text;
}

void story_learn(struct story *story, const char **member, struct slice value)
{
    if (!*member)
        *member = story_copy(story, value);
}

void story_learn_payload(struct story *story, struct slice payload, int64_t bytes)
{
    if (story->payload)
        return;
    payload.size = MIN(payload.size, STORY_PAYLOAD_BYTES);
    story->payload = story_copy(story, payload);
    story->payload_bytes = bytes;
}

void story_learn_headers(struct story *story, const struct header *headers, size_t count)
{
    g_autoptr(GString) json = g_string_new(NULL);
    json_open(json, NULL, '{');
    for (size_t i = 0; i < count; i++)
        json_put_text(json, story_copy(story, headers[i].name),
                      story_copy(story, headers[i].value));
    json_close(json, '}');
    story_learn(story, &story->headers, slice_of(json->str));
}

void story_add(struct story *story, struct step step, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    step.text = format_text(story, format, arguments);
    va_end(arguments);
    const char **texts[] = {&step.pipeline,      &step.handler,     &step.table,
                            &step.hint,          &step.error,       &step.reply,
                            &step.earlier_event, &step.dead_letter, &step.scheduled};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        *texts[i] = story_copy(story, slice_of(*texts[i]));
    if (step.time_us && (!story->time_us || step.time_us < story->time_us))
        story->time_us = step.time_us;
    g_array_append_val(story->steps, step);
}

static struct step *step_at(const struct story *story, guint index)
{
    return &g_array_index(story->steps, struct step, index);
}

bool story_has_stage(const struct story *story, enum stage stage)
{
    for (guint i = 0; i < story->steps->len; i++) {
        if (step_at(story, i)->stage == stage)
            return true;
    }
    return false;
}

const char *story_from_now(struct story *story, int64_t time_us)
{
    if (time_us == 0)
        return "at no time in sight";
    int64_t ms = (time_us - g_get_real_time()) / 1000;
    if (ms > 0)
        return story_text(story, "in %s", duration_text(ms).text);
    return story_text(story, "%s ago", duration_text(-ms).text);
}

const char *story_command(struct story *story, const struct config *config, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *words = format_text(story, format, arguments);
    va_end(arguments);
    if (config->pipeline)
        return story_text(story, "`walpost %s --pipeline %s`", words, config->pipeline);
    return story_text(story, "`walpost %s`", words);
}

/* An id can be any text, and a person will paste it into a shell. */
const char *story_replay_hint(struct story *story, const struct config *config)
{
    g_autofree char *quoted = g_shell_quote(story->id);
    bool is_plain = !story->id[strspn(story->id, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_/")];
    return story_text(
        story, "%s publishes it",
        story_command(story, config, "replay --id %s", is_plain ? story->id : quoted));
}

static void drop_disproved(struct story *story)
{
    bool went_on = story->has_record || story->offset >= 0;
    for (guint i = 0; i < story->steps->len; i++)
        went_on |= step_at(story, i)->stage == STAGE_HANDLER;
    for (guint i = story->steps->len; went_on && i > 0; i--) {
        if (step_at(story, i - 1)->is_provisional)
            g_array_remove_index(story->steps, i - 1);
    }
}

/* The steps of all inboxes and handlers share one line of time, at whose end is the present. */
static int compare_steps(const void *a, const void *b)
{
    const struct step *first = a;
    const struct step *second = b;
    if (first->stage < STAGE_STORED || second->stage < STAGE_STORED)
        return (int)first->stage - (int)second->stage;
    int64_t first_us = first->time_us ? first->time_us : INT64_MAX;
    int64_t second_us = second->time_us ? second->time_us : INT64_MAX;
    return (first_us > second_us) - (first_us < second_us);
}

static void put_time(GString *out, const char *name, int64_t time_us)
{
    struct time_text time = time_text(time_us);
    json_put_text(out, name, time_us ? time.text : NULL);
}

static void put_details(GString *out, const struct story *story, const struct step *step)
{
    const char *const texts[][2] = {
        {"table", step->table},
        {"waits_for", step->waits_for},
        {"earlier_event", step->earlier_event},
        {"dead_letter", step->dead_letter},
        {"scheduled", step->scheduled},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        if (texts[i][1])
            json_put_text(out, texts[i][0], texts[i][1]);
    }
    if (step->has_place) {
        json_put_text(out, "topic", story->topic);
        json_put_number(out, "partition", story->partition);
        json_put_number(out, "offset", story->offset);
    }
    if (step->attempt)
        json_put_number(out, "attempt", step->attempt);
    if (step->duration_ms)
        json_put_number(out, "duration_ms", step->duration_ms);
    if (step->until_us)
        put_time(out, "until", step->until_us);
}

static void put_step(GString *out, const struct story *story, const struct step *step,
                     bool shows_texts)
{
    static const char *const stages[] = {"scheduled", "written", "relay",
                                         "kafka",     "stored",  "handler"};
    static const char *const outcomes[] = {"ok", "waiting", "failed", "unknown"};
    json_open(out, NULL, '{');
    put_time(out, "time", step->time_us);
    json_put_text(out, "stage", stages[step->stage]);
    json_put_text(out, "outcome", outcomes[step->outcome]);
    json_put_text(out, "pipeline", step->pipeline);
    json_put_text(out, "handler", step->handler);
    json_put_text(out, "text", step->text);
    json_put_text(out, "hint", step->hint);
    json_put_text(out, "error", shows_texts ? step->error : NULL);
    json_put_text(out, "reply", shows_texts ? step->reply : NULL);
    put_details(out, story, step);
    json_close(out, '}');
}

/* Tells the first step of that state, or where all went well every handler. */
static char *summarize(const struct story *story, enum story_state state)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; state != STORY_UNKNOWN && i < story->steps->len; i++) {
        const struct step *step = step_at(story, i);
        if (step->state != state)
            continue;
        if (state == STORY_DONE && step->handler) {
            g_string_append_printf(text, "%s%s", text->len ? ", " : "handled by ", step->handler);
        } else if (text->len == 0) {
            if (step->handler)
                g_string_printf(text, "handler %s ", step->handler);
            g_string_append(text, step->text);
            break;
        }
    }
    if (text->len == 0)
        g_string_assign(text, "walpost cannot tell what became of it");
    return g_string_free(text, FALSE);
}

void story_put(GString *out, struct story *story, bool shows_texts, bool shows_payload)
{
    static const char *const states[] = {"unknown",   "published", "skipped",  "done", "discarded",
                                         "scheduled", "pending",   "retrying", "dead"};
    drop_disproved(story);
    g_array_sort(story->steps, compare_steps);
    enum story_state state = STORY_UNKNOWN;
    for (guint i = 0; i < story->steps->len; i++)
        state = MAX(state, step_at(story, i)->state);
    g_autofree char *summary = summarize(story, state);

    json_open(out, NULL, '{');
    json_put_text(out, "id", story->id);
    json_put_text(out, "type", story->type);
    json_put_text(out, "key", story->key);
    json_put_text(out, "topic", story->topic);
    json_put_text(out, "source", story->source);
    json_put_text(out, "state", states[state]);
    json_put_text(out, "summary", summary);
    json_open(out, "steps", '[');
    for (guint i = 0; i < story->steps->len; i++)
        put_step(out, story, step_at(story, i), shows_texts);
    json_close(out, ']');
    json_put_raw(out, "headers", slice_of(shows_payload ? story->headers : NULL));
    json_put_text(out, "payload", shows_payload ? story->payload : NULL);
    struct number_text bytes = number_text(story->payload_bytes);
    json_put_raw(out, "payload_bytes", slice_of(story->payload ? bytes.text : NULL));
    json_close(out, '}');
}
