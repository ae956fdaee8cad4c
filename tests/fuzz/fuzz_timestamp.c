#include <string.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/history/timestamp.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(freep) char *text = strndup((const char *)data, size);
    uint64_t time_ns;
    struct reason reason;
    if (timestamp_parse(text, 1800000000 * NS_PER_S, &time_ns, &reason) == 0 && time_ns > INT64_MAX)
        abort();
    return 0;
}
