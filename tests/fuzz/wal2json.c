#include "decoder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_decoder(wal2json_new(&many_tables), data, size);
    fuzz_decoder(wal2json_new(&with_messages), data, size);
    return fuzz_decoder(wal2json_new(&one_table), data, size);
}
