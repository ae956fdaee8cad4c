/* io.perfd.Trace: system calls, kernel functions and tracepoints, on demand. */

#include "daemon/trace/instance.h"
#include "daemon/trace/methods.h"
#include "daemon/trace/session.h"
#include "lib/base/basics.h"

struct tracing {
    struct work sweep;
};

static const char description[] =
    "interface io.perfd.Trace\n" JOB_TYPES
    "type Syscall (name: string, calls: int, errors: int, totalNs: int, minNs: int, maxNs: int)\n"
    "type Bucket (fromNs: int, toNs: int, count: int)\n"
    "type Latency (count: int, totalNs: int, minNs: int, maxNs: int, buckets: []Bucket)\n"
    "method Syscalls(" SESSION_PARAMETERS ", calls: ?[]string, exceptCalls: ?[]string, failuresOnly: ?bool,\n"
    "  minDurationNs: ?int, stream: ?bool, summary: ?bool)\n"
    "  -> (" JOB_REPLY_FIELDS ", lost: ?int, missedTasks: ?int, syscalls: ?[]Syscall)\n"
    "method Functions(" SESSION_PARAMETERS ", tracer: ?string, functions: ?[]string,\n"
    "  exceptFunctions: ?[]string, graphFunctions: ?[]string, exceptGraphFunctions: ?[]string,\n"
    "  tracepoints: ?[]string, maxDepth: ?int, thresholdNs: ?int, withoutInterrupts: ?bool,\n"
    "  latencyUnitNs: ?int)\n"
    "  -> (" JOB_REPLY_FIELDS ", lost: ?int, lateTasks: ?int, latency: ?Latency)\n"
    "method ListFunctions(globs: ?[]string) -> (functions: []string)\n";

static const struct method methods[] = {
    {"Syscalls", syscalls_run, true},
    {"Functions", functions_run, true},
    {"ListFunctions", catalog_list, true},
    {0},
};

static const struct interface interface = {"io.perfd.Trace", description, methods};

static void sweep(void *context)
{
    instance_sweep();
}

static int start(struct daemon *daemon, struct reason *reason)
{
    daemon->tracing = malloc(sizeof *daemon->tracing);
    int error = daemon->tracing ? server_add_interface(daemon->server, &interface, daemon) : -ENOMEM;
    if (error)
        return reason_set(reason, error, "cannot offer tracing: %m");
    daemon->tracing->sweep = (struct work){.run = sweep};
    workers_submit(daemon->workers, &daemon->tracing->sweep);
    return 0;
}

static void stop(struct daemon *daemon)
{
    workers_drain(daemon->workers);
    free(TAKE(daemon->tracing));
}

const struct feature tracing_feature = {.start = start, .stop = stop};
