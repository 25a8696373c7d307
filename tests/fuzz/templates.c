/* A handler's template, then a payload. No payload may break out of its place. */
#include "fuzz.h"
#include "inbox/handlers/message/mailboxes.h"
#include "inbox/handlers/message/render.h"

static void fill(const char *template, enum escape escape, struct fields *fields)
{
    struct error err;
    g_autoptr(GString) out = g_string_new(NULL);
    struct render_part *parts = render_compile(template, escape, &err);
    if (parts && render(parts, escape, fields, out, &err) && escape == ESCAPE_LINE)
        g_assert(strpbrk(template, "\r\n") || !strpbrk(out->str, "\r\n"));
    render_free(parts);
}

static void address(const char *template, struct fields *fields)
{
    struct error err;
    g_autoptr(GString) header = g_string_new(NULL);
    g_autoptr(GPtrArray) addresses = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) mailboxes = mailboxes_compile(template, &err);
    if (!mailboxes || !mailboxes_render(mailboxes, true, fields, header, addresses, &err))
        return;
    g_assert(addresses->len <= mailboxes->len);
    for (guint i = 0; i < addresses->len; i++)
        g_assert(!strpbrk(addresses->pdata[i], "\r\n<>"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_auto(GStrv) pieces = text_pieces(data, size, 2);
    if (!pieces)
        return 0;
    struct slice payload = slice_of(pieces[1]);
    struct fields fields = {
        .id = slice_of("1"), .type = slice_of("T"), .key = payload, .payload = payload};
    for (enum escape escape = ESCAPE_NONE; escape <= ESCAPE_CALENDAR; escape++)
        fill(pieces[0], escape, &fields);
    address(pieces[0], &fields);
    return 0;
}
