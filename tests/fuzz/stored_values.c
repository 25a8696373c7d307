/* What walpost reads back from others: a position's part, a token, and a payload to compare. */
#include "base/json.h"
#include "fuzz.h"
#include "inbox/store/fingerprint.h"
#include "kafka/position.h"
#include "login/jwt.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    GUARD(kafka_position_free) struct kafka_position *position = kafka_position_new();
    kafka_position_load(position, 1, input, &(struct position_origin){0});
    kafka_position_seal(position, false);
    kafka_position_take(position, (struct event_digest){1, 1});

    g_autofree char *text = g_strndup(input.data, size);
    g_assert(jwt_expiry_s(text) >= 0);

    /* Blanks around JSON change nothing, and around other text they do. */
    g_autoptr(GString) padded = g_string_append_c(g_string_new_len(input.data, (gssize)size), ' ');
    struct fingerprint prints[] = {fingerprint_of(input),
                                   fingerprint_of((struct slice){padded->str, padded->len})};
    struct error not_json;
    g_assert((memcmp(&prints[0], &prints[1], sizeof *prints) == 0) == json_check(input, &not_json));
    return 0;
}
