/* Whatever can be read can be written in every format, and our own pprof reads back with the same weight. */

#include "lib/stacks/pprof.h"
#include "lib/stacks/render.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(stacks_freep) struct stacks *stacks = NULL;
    if (pprof_read(data, size, &stacks, NULL) < 0)
        return 0;
    for (enum render_format format = RENDER_SUMMARY; format <= RENDER_HTML; format++) {
        AUTO(buffer_release) struct buffer out = {0};
        AUTO(stacks_freep) struct stacks *copy = NULL;
        if (render(format, stacks, format != RENDER_PPROF && size % 2 ? stacks : NULL, &out, NULL) < 0)
            abort();
        if (format == RENDER_PPROF &&
            (pprof_read(out.data, out.size, &copy, NULL) < 0 || stacks_total(copy) != stacks_total(stacks)))
            abort();
    }
    return 0;
}
