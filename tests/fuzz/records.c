/* Every format. The pieces are a payload, a key and a third value. They are encoded as a row, and
 * decoded as a record that some other producer wrote. */
#include "../unit/format_fixture.h"
#include "fuzz.h"

static const char *const options[] = {
    "outbox.topic=t outbox.headers_column=extra",
    "outbox.topic=t outbox.headers_column=extra relay.format=envelope",
    "outbox.topic=t outbox.headers_column=extra relay.format=cloudevents",
    "relay.format=debezium debezium.trace_column=extra",
    "relay.format=debezium debezium.expand_json=true debezium.expand_keeps_nulls=true",
    "relay.format=debezium debezium.expand_json=true debezium.value_converter=string",
};

static void encode(struct fixture *f, char **pieces)
{
    f->row[PAYLOAD] = pieces[0];
    f->row[KEY] = f->row[TYPE] = pieces[1];
    f->row[EXTRA] = *pieces[2] ? pieces[2] : NULL;
    if (fixture_encode(f))
        g_assert(fixture_decode(f) || f->err.kind == ERROR_BAD_EVENT);
    else
        g_assert(f->err.kind == ERROR_BAD_EVENT);
}

static void decode(struct fixture *f, struct slice rest)
{
    struct slice value = next_piece(&rest);
    struct slice key = next_piece(&rest);
    struct header headers[] = {{next_piece(&rest), key}, {slice_of("id"), rest}};
    f->record = (struct record){slice_of("t"), key, value, headers, G_N_ELEMENTS(headers)};
    g_assert(fixture_decode(f) || f->err.kind == ERROR_BAD_EVENT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void *fixtures[G_N_ELEMENTS(options)];
    g_auto(GStrv) pieces = text_pieces(data, size, 3);
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        if (!fixtures[i]) {
            fixture_setup(&fixtures[i]);
            g_assert(fixture_open(fixtures[i], options[i]));
        }
        if (pieces)
            encode(fixtures[i], pieces);
        decode(fixtures[i], (struct slice){(const char *)data, size});
    }
    return 0;
}
