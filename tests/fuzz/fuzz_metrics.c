/* An image of series, as an earlier process may have left it. */

#include "lib/metrics/exposition.h"
#include "lib/metrics/image.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(snapshot_unrefp) struct snapshot *snapshot = snapshot_new(1, 1, 1);
    snapshot->events[0] = (struct snapshot_event){"cs", .measured = true};
    snapshot->rows[0].cgroup = cgroup_identity_new(NULL, 1, "");
    AUTO(series_clear) struct series_table table = {{{4, 4, 4, 4}}};
    image_read(&table, snapshot, (const char *)data, size);
    series_update(&table, snapshot);
    series_expire(&table, 1);
    AUTO(buffer_release) struct buffer out = {0};
    exposition_write(&out, &table, snapshot, &(struct exposition_options){true, true, true});
    return 0;
}
