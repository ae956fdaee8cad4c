/* Lists of events, resolved against a host with two kinds of core, an uncore PMU and a tracepoint. */

#include <assert.h>
#include <err.h>
#include <ftw.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/events/evlist.h"
#include "lib/events/tracefs.h"
#include "lib/events/vendor.h"
#include "tests/fuzz/fuzzer.h"

static char devices[] = "/tmp/perfd-fuzz-XXXXXX";

static const struct {
    const char *path, *text; /* a folder has no text */
} files[] = {
    {"cpu_atom"},
    {"cpu_atom/type", "1008"},
    {"cpu_atom/cpus", "1"},
    {"cpu_core"},
    {"cpu_core/type", "1004"},
    {"cpu_core/cpus", "0"},
    {"cpu_core/format"},
    {"cpu_core/format/event", "config:0-7,32-35"},
    {"cpu_core/format/ldlat", "config1:0-15"},
    {"cpu_core/events"},
    {"cpu_core/events/mem-loads", "event=0xcd,ldlat=?"},
    {"uncore_imc_0"},
    {"uncore_imc_0/type", "1012"},
    {"uncore_imc_0/cpumask", "0"},
    {"uncore_imc_0/events"},
    {"uncore_imc_0/events/reads", "config=4"},
    {"uncore_imc_0/events/reads.scale", "6.1e-5"},
    {"uncore_imc_0/events/reads.unit", "MiB"},
    {"events"},
    {"events/sched"},
    {"events/sched/sched_switch"},
    {"events/sched/sched_switch/id", "300"},
};

/* These replace the library's. With the names of the kernel and libpfm, each misspelling would take 10 ms. */
int tracefs_root_open(bool writable, struct reason *reason)
{
    return open(devices, O_PATH | O_CLOEXEC);
}

struct vendor *vendor_open(void)
{
    return NULL;
}

void vendor_close(struct vendor *vendor)
{
}

int vendor_encode(struct vendor *vendor, const char *name, struct perf_event_attr *attrs, size_t capacity,
                  struct reason *reason)
{
    abort();
}

int vendor_walk(struct vendor *vendor, int (*visit)(void *context, const char *name, const char *description),
                void *context)
{
    abort();
}

static int remove_file(const char *path, const struct stat *about, int type, struct FTW *place)
{
    return remove(path);
}

__attribute__((destructor)) static void remove_host(void)
{
    nftw(devices, remove_file, 8, FTW_DEPTH | FTW_PHYS);
}

__attribute__((constructor)) static void make_host(void)
{
    AUTO(closep) int top = mkdtemp(devices) ? open(devices, O_PATH | O_CLOEXEC) : -1;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        const char *path = files[i].path, *text = files[i].text;
        AUTO(closep) int fd = text ? openat(top, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644) : -1;
        if ((text ? file_write_all(fd, text, strlen(text)) : mkdirat(top, path, 0755)) < 0)
            errx(1, "cannot make %s/%s", devices, path);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(freep) char *text = strndup((const char *)data, size);
    AUTO(evlist_release) struct evlist list = {0};
    struct reason reason = {""};
    if (evlist_parse_at(&list, devices, text, &reason) < 0)
        assert(reason.text[0] && list.n_events == 0);
    for (size_t i = 0; i < list.n_events; i++) {
        const struct evspec *event = &list.events[i];
        assert(*event->name && event->leader <= i && list.events[event->leader].leader == event->leader);
        assert((event->n_pmus > 0) == (event->kind == EVSPEC_PERF && !event->unavailable));
    }
    return 0;
}
