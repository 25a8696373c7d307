/* outbox.where, outbox.table and a template over a row. The pieces are the option and a payload. */
#include "outbox/filter.h"
#include "../unit/format_fixture.h"
#include "fuzz.h"
#include "outbox/patterns.h"
#include "outbox/row_template.h"

static void render(struct fixture *f, const char *text, const char *payload)
{
    GUARD(row_template_free)
    struct row_template *template = row_template_new(&f->table, text, "outbox.key", &f->err);
    if (!template)
        return;
    struct slice row[COLUMN_COUNT] = {[PAYLOAD] = slice_of(payload)};
    struct slice json[COLUMN_COUNT] = {0};
    struct row_view view = {row, json, &f->arena};
    struct slice out;
    g_assert(row_template_render(template, &view, RENDER_VALUE, &out, &f->err) ||
             f->err.kind == ERROR_BAD_EVENT);
    arena_reset(&f->arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void *fixture;
    if (!fixture)
        fixture_setup(&fixture);
    struct fixture *f = fixture;
    g_auto(GStrv) pieces = text_pieces(data, size, 2);
    if (!pieces)
        return 0;
    GUARD(filter_free) struct filter *filter = filter_parse(pieces[0], &f->table, &f->err);
    g_assert(filter || f->err.kind == ERROR_CONFIG);
    g_autoptr(GPtrArray) patterns = patterns_parse(pieces[0], &f->err);
    g_assert(patterns || f->err.kind == ERROR_CONFIG);
    render(f, pieces[0], pieces[1]);
    return 0;
}
