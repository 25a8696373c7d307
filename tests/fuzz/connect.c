/* Kafka Connect's files: JSON, YAML, Java properties, JAAS entries and lists of tables. */
#include "config/java.h"
#include "fuzz.h"
#include "import/connect_file.h"
#include "import/globs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    GUARD(connect_file_free)
    struct connect_file *file = connect_file_read(as_file(data, size), &err);
    g_assert(file || err.kind == ERROR_CONFIG);
    g_auto(GStrv) text = text_pieces(data, size, 1);
    if (!text)
        return 0;
    g_free(java_jaas_option(*text, "password"));
    g_autoptr(GPtrArray) globs = g_ptr_array_new_with_free_func(g_free);
    bool is_exact = true;
    (void)globs_from_regexes(*text, globs, &is_exact);
    return 0;
}
