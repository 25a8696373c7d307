#include "decoder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_decoder(pgoutput_new(&sample_table, "publication"), data, size);
}
