#include <assert.h>
#include <sys/mman.h>

#include "lib/base/file.h"
#include "lib/perfdata/cs_etm.h"
#include "lib/perfdata/reader.h"
#include "tests/fuzz/fuzzer.h"

static void check_item(const struct perfdata_reader *reader, const struct perfdata_item *item)
{
    const union perfdata_record *record = item->record;
    if (record->header.type == PERF_RECORD_MMAP2)
        assert(sizeof record->mmap2 + strlen(record->mmap2.path) < record->header.size);
    if (record->header.type == PERF_RECORD_COMM)
        assert(sizeof record->comm + strlen(record->comm.name) < record->header.size);
    if (record->header.type == PERFDATA_RECORD_AUXTRACE_INFO) {
        AUTO(cs_etm_info_release) struct cs_etm_info info = {0};
        cs_etm_info_parse(&record->auxtrace_info, item->offset, &info, NULL);
    }
    if (item->payload.size) {
        char last;
        int r = perfdata_reader_read(reader, item->payload.offset + item->payload.size - 1, &last, 1, NULL);
        assert(r == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(closep) int fd = memfd_create("perf.data", MFD_CLOEXEC);
    AUTO(perfdata_reader_freep) struct perfdata_reader *reader = NULL;
    AUTO(perfdata_cursor_freep) struct perfdata_cursor *cursor = NULL;
    if (file_write_all(fd, data, size) < 0 || perfdata_reader_open(fd, &reader, NULL) < 0 ||
        perfdata_cursor_new(reader, &cursor) < 0)
        return 0;

    char text[16];
    perfdata_reader_text(reader, PERFDATA_FEATURE_ARCH, text, sizeof text, NULL);
    struct perfdata_item item;
    while (perfdata_cursor_next(cursor, &item, NULL) > 0)
        check_item(reader, &item);
    return 0;
}
