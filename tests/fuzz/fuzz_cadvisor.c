#include "lib/base/basics.h"
#include "lib/config/cadvisor.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(freep) char *events = NULL;
    struct reason reason;
    cadvisor_parse_events("file", (const char *)data, size, &events, &reason);
    return 0;
}
