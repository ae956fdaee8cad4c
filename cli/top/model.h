/* The cgroups and their rates, kept up to date from the replies of WatchCounts. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/map.h"
#include "lib/counts/snapshot.h"

#define TRAIL_LENGTH 120

enum scope {
    SCOPE_SELF,
    SCOPE_TOTAL,
    SCOPES,
};

enum name_kind {
    NAME_UNIT,
    NAME_SLICE,
    NAME_NAMESPACE,
    NAME_POD,
    NAME_CONTAINER,
    NAME_CONTAINER_ID,
    NAME_KINDS,
};

/* The members of a reply that hold them. */
extern const char *const name_members[NAME_KINDS];

enum figure {
    FIGURE_THROTTLED, /* percent of the scheduler's periods */
    FIGURE_CPU_PRESSURE,
    FIGURE_MEMORY_PRESSURE,
    FIGURE_IO_PRESSURE,
    FIGURE_MEMORY,
    FIGURE_MEMORY_LIMIT,
    FIGURE_READ_RATE,
    FIGURE_WRITE_RATE,
    FIGURES,
};

/* From the controllers. NAN stands for what the host does not have. */
struct node_context {
    double figures[FIGURES];
    double periods, throttled_periods, read_bytes, write_bytes, time_ns;
};

struct counter {
    uint64_t count, growth;
    bool measured;
};

struct node {
    uint64_t id;
    char *path;              /* valid UTF-8, like the names, but not safe for a terminal */
    char *names[NAME_KINDS]; /* or NULL */
    struct node *parent;     /* the nearest listed ancestor, or NULL */
    bool removed, forgotten;
    uint64_t tick;            /* when `growth` was set; it is 0 at any later one */
    struct counter *counters; /* by event, then scope */
    float (*trail)[SCOPES];   /* the main event's rates, by tick modulo TRAIL_LENGTH; NULL while all are 0 */
    struct node_context *context;
    uint64_t context_tick;

    /* The view's. */
    bool folded, shown;
    double sort_value;
    struct node *first_child, *next_sibling;
};

struct model_event {
    char *name;
    char *quoted; /* as it stands in JSON */
    size_t quoted_size;
    char status[16];
    double scale;
    bool is_time, has_rows;
};

/* Zeroed is empty. */
struct model {
    struct model_event events[SNAPSHOT_EVENTS_MAX];
    size_t n_events;
    int main_event; /* the best measure of CPU time, else the first that has rows, else -1 */

    struct node **nodes; /* parents first */
    size_t n_nodes, capacity;
    struct map by_id, by_path;

    uint64_t tick; /* counts the intervals; the first has no rates */
    bool in_tick;
    uint64_t time_ns, monotonic_ns, newest_id, newest_id_before;
    double seconds; /* the length of the last interval, or 0 */
    struct buffer scratch;
};

/* Returns 1 if the reply completes an interval, 0 if not, or negative errno. */
int model_read(struct model *model, const char *reply);
void model_release(struct model *model);

struct node *model_find(const struct model *model, uint64_t id);

/* The index of an event that cgroups have, or -1. */
int model_find_event(const struct model *model, const char *name);

/* Per second, and scaled; NAN if it is not known. */
double model_rate(const struct model *model, const struct node *node, int event, enum scope scope);

/* Whether it counted anything in the last interval. */
bool model_is_active(const struct model *model, const struct node *node, enum scope scope);
