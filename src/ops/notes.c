#include "ops/notes.h"

#include "base/json.h"

enum {
    MOST_NOTES = 20
};

static void clear_note(void *pointer)
{
    struct note *note = pointer;
    g_free(note->text);
    g_free(note->statement);
}

GArray *notes_new(void)
{
    GArray *notes = g_array_new(FALSE, FALSE, sizeof(struct note));
    g_array_set_clear_func(notes, clear_note);
    return notes;
}

void notes_add(GArray *notes, const char *statement, const char *format, ...)
{
    if (notes->len > MOST_NOTES)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (guint i = 0; i < notes->len; i++) {
        const struct note *known = &g_array_index(notes, struct note, i);
        if (g_str_equal(known->text, text) && g_strcmp0(known->statement, statement) == 0)
            return;
    }
    struct note note = {g_strdup("There are more notes like these.")};
    if (notes->len < MOST_NOTES) {
        g_free(note.text);
        note = (struct note){g_steal_pointer(&text), g_strdup(statement)};
    }
    g_array_append_val(notes, note);
}

void notes_put(GString *out, const GArray *notes)
{
    json_open(out, "notes", '[');
    for (guint i = 0; i < notes->len; i++) {
        json_open(out, NULL, '{');
        json_put_text(out, "text", g_array_index(notes, struct note, i).text);
        json_put_text(out, "statement", g_array_index(notes, struct note, i).statement);
        json_close(out, '}');
    }
    json_close(out, ']');
}
