/* Events in perf's syntax, resolved against this host. */
#pragma once

#include <linux/perf_event.h>
#include <stddef.h>

#include "lib/base/basics.h"
#include "lib/base/cpulist.h"
#include "lib/base/reason.h"

#define EVLIST_MAX 4096
#define EVLIST_TEXT_MAX 65536

enum evspec_kind {
    EVSPEC_PERF,      /* opened with perf_event_open() */
    EVSPEC_CPU_TIME,  /* "cpu-time": the scheduler's run time, as in cpu.stat */
    EVSPEC_WAIT_TIME, /* "runqueue-wait": time spent runnable, waiting for a CPU */
};

/* An event on one PMU. There are several for two kinds of core, or for uncore_imc_0, _1 and so on. */
struct evspec_pmu {
    char name[64];
    struct perf_event_attr attr; /* type, size, config*, exclude_*, precise_ip, pinned, period and the like */
    bool all_cpus;
    struct cpulist cpus; /* where to open it, unless all_cpus */
};

struct evspec {
    char *name; /* as typed, with modifiers, or from name= */
    enum evspec_kind kind;
    char unit[32];        /* "ns", "Joules" or empty */
    double scale;         /* count * scale is in `unit` */
    size_t leader;        /* the index of its group's first event; its own index if it stands alone */
    bool host_wide;       /* uncore and other package-wide events: never charged to a cgroup */
    bool leader_sampling; /* :S */
    bool weak_group;      /* :W, so its group may be split if it does not fit */
    char *tracepoint;     /* "sched/sched_switch", its folder under events/ in tracefs; or NULL */
    char *sink;           /* from a term such as @tmc_etr0, or NULL */
    char *unavailable;    /* why this host lacks it, or NULL */
    struct evspec_pmu *pmus;
    size_t n_pmus;
};

struct evlist {
    struct evspec *events;
    size_t n_events;
};

/*
 * Appends the events of a comma list to `list`, or leaves it unchanged on failure. A misspelt event is an
 * error that names the nearest one; a known event that this host lacks is appended with `unavailable` set. It
 * reads sysfs and may load libpfm, so the daemon calls it on a worker. Thread-safe.
 */
int evlist_parse(struct evlist *list, const char *text, struct reason *reason);

/* The same, with the PMUs of another folder than /sys/bus/event_source/devices. */
int evlist_parse_at(struct evlist *list, const char *devices, const char *text, struct reason *reason);

/* Frees the contents and leaves an empty list. Suits AUTO(). */
void evlist_release(struct evlist *list);

/*
 * perf_event_open() with close-on-exec. Returns the fd, or negative errno and what the user can do about it.
 */
int evspec_open(const char *name, const struct perf_event_attr *attr, int pid, int cpu, int group_fd,
                unsigned long flags, struct reason *reason);

/* The event as it is opened on that CPU, or NULL if it does not exist there. */
const struct evspec_pmu *evspec_pmu_of(const struct evspec *spec, int cpu);
