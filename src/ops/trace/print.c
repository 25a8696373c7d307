#include "ops/dead/print.h"

#include "base/json.h"
#include "base/text.h"
#include "ops/trace/trace.h"

enum {
    /* Of an error or a reply. `--json` has them whole. */
    MOST_LETTERS = 300,
    /* Of a run of attempts that failed alike, this many are shown at each end. */
    RUN_ENDS = 2,
};

struct printer {
    GString *out;
    struct arena arena;
    int pipeline_width;
    char day[11];
    int64_t last_us;
};

/* A member as it may be shown in a terminal, or NULL. */
static const char *member(struct printer *self, struct slice object, const char *name)
{
    struct slice value = json_get(object, name);
    if (json_type_of(value) == JSON_NULL)
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    print_value(text, value, "");
    return arena_copy(&self->arena, slice_of(text->str)).data;
}

static void print_detail(struct printer *self, struct slice step, const char *name, int indent)
{
    struct slice value = json_get(step, name);
    if (json_type_of(value) == JSON_NULL)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    print_value(text, value, "\r\n\t");
    g_strstrip(g_strdelimit(text->str, "\r\n\t", ' '));
    g_autofree char *start =
        g_utf8_substring(text->str, 0, MIN(g_utf8_strlen(text->str, -1), MOST_LETTERS));
    if (*start)
        g_string_append_printf(self->out, "%*s%s: %s%s\n", indent, "", name, start,
                               strlen(start) < strlen(text->str) ? "..." : "");
}

/* The time of day, and how long after the step before. */
static void print_time(struct printer *self, const char *text, bool is_now)
{
    g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
    if (!time) {
        g_string_append_printf(self->out, "  %-12s %9s", is_now ? "now" : "", "");
        return;
    }
    if (!g_str_has_prefix(text, self->day) || !*self->day) {
        g_strlcpy(self->day, text, sizeof self->day);
        g_string_append_printf(self->out, "  %s UTC\n", self->day);
    }
    int64_t time_us =
        g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time);
    int64_t ms = MAX(time_us - self->last_us, 0) / 1000;
    char since[40] = "";
    if (self->last_us && ms >= 1000 && ms < 10000)
        g_snprintf(since, sizeof since, "+%.1fs", (double)ms / 1000);
    else if (self->last_us)
        g_snprintf(since, sizeof since, "+%s", duration_text(ms).text);
    self->last_us = time_us;
    g_string_append_printf(self->out, "  %.12s %9s", text + sizeof self->day, since);
}

static void print_step(struct printer *self, struct slice step)
{
    const char *outcome = member(self, step, "outcome");
    const char *pipeline = member(self, step, "pipeline");
    const char *handler = member(self, step, "handler");
    const char *mark = "ok";
    if (g_str_equal(outcome, "waiting"))
        mark = "WAITS";
    else if (g_str_equal(outcome, "failed"))
        mark = "FAILED";
    else if (g_str_equal(outcome, "unknown"))
        mark = "?";
    print_time(self, member(self, step, "time"), g_str_equal(outcome, "waiting"));
    g_string_append_printf(self->out, "  %-6s  %-*s", mark, self->pipeline_width,
                           pipeline ? pipeline : "");
    int indent = (int)strlen(strrchr(self->out->str, '\n')) + 1;
    if (handler)
        g_string_append_printf(self->out, "handler %s ", handler);
    g_string_append_printf(self->out, "%s\n", member(self, step, "text"));
    print_detail(self, step, "error", indent);
    print_detail(self, step, "reply", indent);
    print_detail(self, step, "hint", indent);
}

static bool failed_alike(struct slice a, struct slice b)
{
    static const char *const names[] = {"outcome", "pipeline", "handler", "error"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (!slice_equal(json_get(a, names[i]), json_get(b, names[i])))
            return false;
    }
    return json_get(a, "attempt").data && json_get(b, "attempt").data;
}

static void print_steps(struct printer *self, struct slice list)
{
    g_autoptr(GArray) array = g_array_new(FALSE, FALSE, sizeof(struct slice));
    self->pipeline_width = 0;
    for (struct json_items item = json_items(list); json_next(&item);) {
        const char *pipeline = member(self, item.value, "pipeline");
        self->pipeline_width = MAX(self->pipeline_width, pipeline ? (int)strlen(pipeline) + 2 : 0);
        g_array_append_val(array, item.value);
    }
    const struct slice *steps = (void *)array->data;
    for (guint first = 0, end = 1; first < array->len; first = end++) {
        while (end < array->len && failed_alike(steps[first], steps[end]))
            end++;
        int left_out = (int)(end - first) - 2 * RUN_ENDS;
        for (guint i = first; i < end; i++) {
            if (left_out > 1 && i == first + RUN_ENDS) {
                g_string_append_printf(self->out, "  ... and %d more attempts with that error\n",
                                       left_out);
                i += (guint)left_out;
            }
            print_step(self, steps[i]);
        }
    }
}

static void print_event(struct printer *self, struct slice event, bool shows_payloads)
{
    g_string_append_printf(self->out, "event %s", member(self, event, "id"));
    static const char *const names[] = {"type", "key", "source"};
    /* Only an id that is no UUID needs its source. */
    size_t count = G_N_ELEMENTS(names) - g_uuid_string_is_valid(member(self, event, "id"));
    for (size_t i = 0; i < count; i++) {
        const char *value = member(self, event, names[i]);
        if (value)
            g_string_append_printf(self->out, ", %s %s", names[i], value);
    }
    g_autofree char *state = g_ascii_strup(member(self, event, "state"), -1);
    g_string_append_printf(self->out, "\n%s: %s\n\n", state, member(self, event, "summary"));
    *self->day = '\0';
    self->last_us = 0;
    print_steps(self, json_get(event, "steps"));
    if (shows_payloads) {
        print_value(g_string_append(self->out, "\n  headers: "), json_get(event, "headers"), "");
        print_value(g_string_append(self->out, "\n  payload: "), json_get(event, "payload"),
                    "\n\t");
        g_string_append_c(self->out, '\n');
    }
}

void trace_print(GString *out, const char *json, bool shows_payloads)
{
    struct printer self = {out};
    struct slice root = slice_of(json);
    if (slice_is(json_get(root, "more"), "true"))
        g_string_append(out, "There are older events too; `walpost events --key` lists them.\n");
    for (struct json_items item = json_items(json_get(root, "events")); json_next(&item);) {
        g_string_append(out, out->len ? "\n" : "");
        print_event(&self, item.value, shows_payloads);
    }
    const char *before = out->len ? "\n" : "";
    for (struct json_items item = json_items(json_get(root, "notes")); json_next(&item);
         before = "") {
        const char *statement = member(&self, item.value, "statement");
        g_string_append_printf(out, "%snote: %s\n", before, member(&self, item.value, "text"));
        if (statement)
            g_string_append_printf(out, "      %s;\n", statement);
    }
    arena_free(&self.arena);
}
