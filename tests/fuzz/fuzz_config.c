#include "tests/fuzz/fuzzer.h"
#include "tests/unit/sample_config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(buffer_release) struct buffer text = {0}, dump = {0};
    buffer_add(&text, data, size);
    struct reason reason;
    AUTO(config_freep) struct config *config = sample_read(buffer_string(&text), size, &reason);
    if (config)
        config_dump(config, &dump);
    return 0;
}
