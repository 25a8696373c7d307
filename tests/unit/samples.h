/* Random text for property tests, and checks on errors. The seed is fixed, so a failure repeats. */
#pragma once

#include "base/error.h"
#include "unit.h"

#include <string.h>

enum {
    SAMPLE_SEED = 20260304,
    SAMPLE_ROUNDS = 2000,
};

/* A new UTF-8 string of up to `most_pieces` pieces that mean something in JSON, SQL, URLs, markup
 * or mail. */
static inline char *sample_text(GRand *random, int most_pieces)
{
    static const char *const pieces[] = {
        "a",  "Z",  "7",  " ",  ".", ",", "\"",   "'",    "\\",     "/",         "{",    "}",
        "<",  ">",  "&",  "=",  "?", "%", "+",    "@",    ":",      ";",         "#",    "=?",
        "\t", "\r", "\n", "\b", "é", "ж", "\x01", "\x7F", "\u2028", "\r\n.\r\n", "\r\n", "😀",
    };
    GString *text = g_string_new(NULL);
    for (int left = g_rand_int_range(random, 0, most_pieces + 1); left > 0; left--)
        g_string_append(text, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
    return g_string_free(text, FALSE);
}

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                           \
    } while (0)

#define assert_error(err, expected_kind, part)                                                     \
    do {                                                                                           \
        assert_contains((err).text, part);                                                         \
        assert_int_equal((err).kind, expected_kind);                                               \
    } while (0)
