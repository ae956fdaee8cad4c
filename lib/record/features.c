#include "lib/record/features.h"

#include <sys/utsname.h>

#include "lib/base/cpulist.h"
#include "lib/base/file.h"
#include "lib/events/tracefs.h"

#define TRACEFS_FILE_MAX (16 << 20)

void features_describe_host(struct perfdata_description *description)
{
    struct buffer *features = description->features;
    struct utsname host;
    if (uname(&host) == 0) {
        perfdata_add_string(&features[PERFDATA_FEATURE_HOSTNAME], host.nodename);
        perfdata_add_string(&features[PERFDATA_FEATURE_OSRELEASE], host.release);
        perfdata_add_string(&features[PERFDATA_FEATURE_ARCH], host.machine);
    }
    perfdata_add_string(&features[PERFDATA_FEATURE_VERSION], "perfd " PACKAGE_VERSION);
    perfdata_add_u32(&features[PERFDATA_FEATURE_NRCPUS], sysconf(_SC_NPROCESSORS_CONF));
    perfdata_add_u32(&features[PERFDATA_FEATURE_NRCPUS], sysconf(_SC_NPROCESSORS_ONLN));
    perfdata_add_u64(&features[PERFDATA_FEATURE_TOTAL_MEM],
                     (uint64_t)sysconf(_SC_PHYS_PAGES) * (getpagesize() / 1024));
}

static size_t group_size(const size_t *leaders, size_t n_events, size_t first)
{
    size_t size = 0;
    while (first + size < n_events && leaders[first + size] == first)
        size++;
    return size;
}

void features_describe_groups(struct perfdata_description *description, const size_t *leaders)
{
    uint32_t n_groups = 0;
    for (size_t i = 0; i < description->n_events; i++)
        n_groups += group_size(leaders, description->n_events, i) > 1;
    if (n_groups == 0)
        return;

    struct buffer *out = &description->features[PERFDATA_FEATURE_GROUP_DESC];
    perfdata_add_u32(out, n_groups);
    for (size_t i = 0; i < description->n_events; i++) {
        size_t size = group_size(leaders, description->n_events, i);
        if (size > 1) {
            perfdata_add_string(out, "{anon_group}");
            perfdata_add_u32(out, i);
            perfdata_add_u32(out, size);
        }
    }
}

/* Appends a file after its size, which takes `size_bytes`. */
static int add_sized_file(struct buffer *out, int tracefs, const char *path, size_t size_bytes,
                          struct reason *reason)
{
    AUTO(buffer_release) struct buffer contents = {0};
    int r = file_read(tracefs, path, TRACEFS_FILE_MAX, &contents);
    if (r < 0)
        return reason_set(reason, r, "cannot read %s in tracefs: %m", path);
    buffer_add(out, &(uint64_t){contents.size}, size_bytes);
    buffer_add(out, contents.data, contents.size);
    return 0;
}

/* Each gets a subsystem to itself, which may be named twice. */
static int add_tracepoint(struct buffer *out, int tracefs, const char *tracepoint, struct reason *reason)
{
    buffer_add(out, tracepoint, strcspn(tracepoint, "/"));
    buffer_add_char(out, '\0');
    perfdata_add_u32(out, 1);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "events/%s/format", tracepoint);
    return add_sized_file(out, tracefs, path, sizeof(uint64_t), reason);
}

/* This is version 0.6 of trace-cmd's header. */
int features_describe_tracepoints(struct perfdata_description *description, const char *const *tracepoints,
                                  size_t n_tracepoints, struct reason *reason)
{
    AUTO(closep) int tracefs = tracefs_root_open(false, reason);
    if (tracefs < 0)
        return tracefs;

    struct buffer *out = &description->features[PERFDATA_FEATURE_TRACING_DATA];
    static const char magic[] = "\027\010Dtracing0.6";
    buffer_add(out, magic, sizeof magic);
    buffer_add_char(out, 0); /* little-endian */
    buffer_add_char(out, sizeof(long));
    perfdata_add_u32(out, getpagesize());

    int r = 0;
    static const char *const headers[] = {"events/header_page", "events/header_event"};
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(headers); i++) {
        buffer_add(out, basename(headers[i]), strlen(basename(headers[i])) + 1);
        r = add_sized_file(out, tracefs, headers[i], sizeof(uint64_t), reason);
    }
    perfdata_add_u32(out, 0); /* ftrace's own events */
    perfdata_add_u32(out, n_tracepoints);
    for (size_t i = 0; r == 0 && i < n_tracepoints; i++)
        r = add_tracepoint(out, tracefs, tracepoints[i], reason);
    perfdata_add_u32(out, 0); /* kernel symbols */
    if (add_sized_file(out, tracefs, "printk_formats", sizeof(uint32_t), NULL) < 0)
        perfdata_add_u32(out, 0);
    perfdata_add_u64(out, 0); /* names of tasks */
    return r;
}
