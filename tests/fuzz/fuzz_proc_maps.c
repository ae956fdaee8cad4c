#include <assert.h>
#include <string.h>

#include "lib/base/basics.h"
#include "lib/proc/maps.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(freep) char *line = strndup((const char *)data, size);
    struct proc_mapping mapping;
    if (line && proc_mapping_parse(line, &mapping) == 0)
        assert(mapping.start <= mapping.end && strlen(mapping.path) < size);
    return 0;
}
