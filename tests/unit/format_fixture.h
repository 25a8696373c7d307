/* An encoder over a made-up table, and the inbox's reading of its records. */
#pragma once

#include "format/pieces.h"
#include "outbox/encoder.h"
#include "samples.h"

#define SAMPLE_ID "0b6b0656-990b-4f92-bce9-1372d81a5ff9"

enum {
    ID,
    ROUTE,
    KEY,
    TYPE,
    PAYLOAD,
    TIME,
    EXTRA,
    COLUMN_COUNT
};

/* Change `columns` before fixture_open(), and `row` and `origin` before fixture_encode(). */
struct fixture {
    struct column columns[COLUMN_COUNT];
    const char *row[COLUMN_COUNT];
    struct origin origin;
    struct table table;
    struct config *config;
    struct outbox outbox;
    struct encoder *encoder;
    struct record record;
    struct received received;
    struct arena arena;
    struct error err;
};

static inline struct column column_of(const char *name, Oid type)
{
    return (struct column){name, name, "some type", type, .type_modifier = -1};
}

static inline int fixture_setup(void **state)
{
    struct fixture *f = *state = g_new(struct fixture, 1);
    *f = (struct fixture){
        .columns = {column_of("id", TYPE_UUID), column_of("aggregatetype", TYPE_TEXT),
                    column_of("aggregateid", TYPE_TEXT), column_of("type", TYPE_TEXT),
                    column_of("payload", TYPE_TEXT), column_of("created_at", TYPE_TIMESTAMPTZ),
                    column_of("extra", TYPE_TEXT)},
        .row = {SAMPLE_ID, "order", "k1", "Created", "{}", "2026-03-04 03:06:07.12+00", NULL},
        .table = {.schema = "public",
                  .name = "outbox",
                  .sql_name = "public.outbox",
                  .column_count = COLUMN_COUNT,
                  .columns = f->columns},
    };
    return 0;
}

static inline void fixture_close(struct fixture *f)
{
    g_clear_pointer(&f->encoder, encoder_free);
    g_clear_pointer(&f->config, config_free);
}

static inline int fixture_teardown(void **state)
{
    struct fixture *f = *state;
    fixture_close(f);
    arena_free(&f->arena);
    g_free(f);
    return 0;
}

#define fixture_test(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

/* `options` are as for --set, with spaces between them. */
static inline bool fixture_open(struct fixture *f, const char *options)
{
    fixture_close(f);
    g_auto(GStrv) assignments = g_strsplit(options, " ", -1);
    f->config = config_load(NULL, NULL, assignments, &f->err);
    f->outbox =
        (struct outbox){.config = f->config,
                        .name = "public.outbox",
                        .table = &f->table,
                        .layout = {&f->table, ID, KEY, TYPE, PAYLOAD, TIME, -1, -1, -1, {ID}, 1},
                        .source = "my shop"};
    f->encoder = f->config ? encoder_new(&f->outbox, &f->err) : NULL;
    return f->encoder != NULL;
}

static inline bool fixture_encode(struct fixture *f)
{
    struct slice row[COLUMN_COUNT];
    for (int i = 0; i < COLUMN_COUNT; i++)
        row[i] = slice_of(f->row[i]);
    struct event event;
    return encoder_encode(f->encoder, row, f->origin, &event, &f->record, &f->err);
}

static inline bool fixture_decode(struct fixture *f)
{
    arena_reset(&f->arena);
    f->received = (struct received){.key = f->record.key,
                                    .payload = f->record.value,
                                    .headers = f->record.headers,
                                    .header_count = f->record.header_count};
    return format_get(f->config->relay.format)
        ->decode(f->config, &f->record, &f->received, &f->arena, &f->err);
}

static inline struct slice received_header(const struct fixture *f, const char *name)
{
    struct record view = {.headers = f->received.headers, .header_count = f->received.header_count};
    return record_header(&view, name);
}

/* `expected` may be NULL. */
#define assert_slice(actual, expected)                                                             \
    do {                                                                                           \
        struct slice got = (actual);                                                               \
        struct slice wanted = slice_of(expected);                                                  \
        if (!slice_equal(got, wanted))                                                             \
            fail_msg("got <%.*s>, not <%.*s>", SLICE_ARGS(got), SLICE_ARGS(wanted));               \
    } while (0)
