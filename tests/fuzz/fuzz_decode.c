/* Decodes a perf.data file in every way. The input may go on with MARK and the bytes of the program /a. */

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/base/file.h"
#include "lib/coresight/callstacks.h"
#include "lib/coresight/decode.h"
#include "lib/coresight/packets.h"
#include "lib/coresight/samples.h"
#include "tests/fuzz/fuzzer.h"

#define MARK "<PROGRAM>"

struct consumers {
    struct samples *samples;
    struct callstacks *callstacks;
};

static void check(bool condition)
{
    if (!condition)
        abort();
}

static void take_sample(void *context, const struct sample *sample)
{
    check(sample->task && sample->kind < BRANCH_KINDS && sample->gap < GAP_COUNT);
    code_symbol(sample->from.mapping, sample->from.address, NULL);
}

static int take_steps(void *context, const struct fragment *fragment, const struct step *steps, size_t count)
{
    const struct consumers *consumers = context;
    return samples_add(consumers->samples, fragment, steps, count)
               ?: callstacks_add(consumers->callstacks, fragment, steps, count);
}

static void take_fragment(void *context, const struct fragment *fragment)
{
    check(fragment->unit && fragment->start <= fragment->end);
}

static void take_packet(void *context, const struct fragment *fragment, uint32_t index, const char *text)
{
    check(text);
}

static void take_gap(void *context, const struct fragment *fragment, enum gap gap)
{
    check(gap > GAP_NONE && gap < GAP_COUNT);
}

static int take_progress(void *context, uint64_t done, uint64_t total)
{
    check(done <= total);
    return 0;
}

static void decode_file(int fd, const char *symfs)
{
    AUTO(recording_freep) struct recording *recording = NULL;
    struct reason reason;
    if (recording_open(fd, &(struct recording_options){symfs}, &recording, &reason) < 0)
        return;
    AUTO(stacks_freep) struct stacks *stacks = stacks_new(&(struct stacks_info){0});
    AUTO(callstacks_freep) struct callstacks *callstacks = callstacks_new(recording, stacks);
    AUTO(samples_freep)
    struct samples *samples = samples_new(recording, &(struct sample_options){~0U, 3, take_sample});
    struct decode_hooks hooks = {take_steps, &(struct consumers){samples, callstacks}, take_progress};
    struct decode_totals totals;
    if (decode(recording, &hooks, &totals, &reason) == 0)
        check(stacks_total(stacks) == totals.instructions);
    packets_list(recording, &(struct packet_hooks){take_fragment, take_packet, take_gap, take_progress},
                 &reason);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *mark = memmem(data, size, MARK, strlen(MARK)), *end = data + size;
    const uint8_t *program = mark ? mark + strlen(MARK) : end;
    char symfs[] = "/tmp/perfd-fuzz-XXXXXX";
    check(mkdtemp(symfs));
    AUTO(closep) int folder_fd = open(symfs, O_PATH | O_CLOEXEC);
    AUTO(closep) int program_fd = openat(folder_fd, "a", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    AUTO(closep) int fd = memfd_create("perf.data", MFD_CLOEXEC);
    check(file_write_all(program_fd, program, end - program) == 0);
    check(file_write_all(fd, data, (mark ?: end) - data) == 0);
    decode_file(fd, symfs);
    check(unlinkat(folder_fd, "a", 0) == 0 && rmdir(symfs) == 0);
    return 0;
}
