#include "decoder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_decoder(pgoutput_new(&many_tables), data, size);
    fuzz_decoder(pgoutput_new(&with_messages), data, size);
    return fuzz_decoder(pgoutput_new(&one_table), data, size);
}
