/* Replies, one to a line, are read into one table and printed in every format. */

#include "lib/stat/format.h"
#include "lib/stat/wire.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(freep) char *text = strndup((const char *)data, size);
    AUTO(stat_table_release) struct stat_table table = {0};
    for (char *rest = text; rest && stat_wire_read(&table, strsep(&rest, "\n")) > 0;)
        for (enum stat_format format = STAT_TEXT; format <= STAT_JSON; format++) {
            AUTO(buffer_release) struct buffer out = {0};
            stat_format_table(&out, &(struct stat_style){format, ",", "\u202f", ",", .intervals = true},
                              &table);
        }
    return 0;
}
