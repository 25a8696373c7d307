/* Kafka Connect's files: JSON, Java properties and JAAS entries. */
#include "config/java.h"
#include "fuzz.h"
#include "import/connect_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    g_autoptr(GHashTable) settings = connect_file_read(as_file(data, size), &err);
    g_assert(settings || err.kind == ERROR_CONFIG);
    g_auto(GStrv) text = text_pieces(data, size, 1);
    if (text)
        g_free(java_jaas_option(*text, "password"));
    return 0;
}
