/* The INI file, and every option's own syntax. */
#include "config/config.h"
#include "fuzz.h"

/* Options that would make the fuzzer open or load whatever path it thinks up. */
static const char *const outside_words[] = {"file", "zone", "library"};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *lower = g_ascii_strdown((const char *)data, (gssize)size);
    for (size_t i = 0; i < G_N_ELEMENTS(outside_words); i++) {
        if (strstr(lower, outside_words[i]))
            return 0;
    }
    struct error err;
    GUARD(config_free) struct config *config = config_load(as_file(data, size), NULL, NULL, &err);
    g_assert(config || err.kind == ERROR_CONFIG);
    return 0;
}
