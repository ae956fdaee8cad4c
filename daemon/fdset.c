#include "daemon/fdset.h"

#include <poll.h>
#include <sys/mman.h>

#include "lib/base/basics.h"

struct fdset_entry {
    struct fdset *set;
    int fd;
    unsigned properties;
    struct fdset_hooks hooks;
    struct event *event;
    LIST_ENTRY(fdset_entry) link;
};

/* An fd, or else a mapping. */
struct remnant {
    int fd;
    void *address;
    size_t size;
};

/* What one turn of the loop left for a worker to close. It outlives the set. */
struct disposal {
    struct work work;
    struct remnant *remnants;
    size_t n_remnants, capacity;
};

struct fdset {
    struct event_base *base;
    struct workers *workers;
    LIST_HEAD(, fdset_entry) entries;
    unsigned live;
    bool fell_idle;
    struct fdset_entry *dispatching; /* NULL again if its hook removed it */
    struct disposal *disposal;
    struct event *settle;
    void (*idle)(void *context);
    void *context;
};

static void remnant_release(const struct remnant *remnant)
{
    if (remnant->fd >= 0)
        close(remnant->fd);
    else
        munmap(remnant->address, remnant->size);
}

static void disposal_run(void *context)
{
    struct disposal *disposal = context;
    for (size_t i = 0; i < disposal->n_remnants; i++)
        remnant_release(&disposal->remnants[i]);
}

static void disposal_free(void *context)
{
    struct disposal *disposal = context;
    free(disposal->remnants);
    free(disposal);
}

static void dispose_later(struct fdset *set, struct remnant remnant)
{
    struct disposal *disposal = set->disposal = set->disposal ?: calloc(1, sizeof *disposal);
    if (!disposal || array_reserve(&disposal->remnants, &disposal->capacity, disposal->n_remnants + 1,
                                   sizeof remnant) < 0) {
        remnant_release(&remnant); /* a stall is better than a leak */
        return;
    }
    disposal->remnants[disposal->n_remnants++] = remnant;
    event_active(set->settle, 0, 0);
}

static void submit_disposal(struct fdset *set)
{
    struct disposal *disposal = TAKE(set->disposal);
    if (!disposal)
        return;
    disposal->work = (struct work){.run = disposal_run, .done = disposal_free, .context = disposal};
    workers_submit(set->workers, &disposal->work);
}

static void settle(int fd, short what, void *context)
{
    struct fdset *set = context;
    submit_disposal(set);
    bool idle = set->fell_idle && set->live == 0;
    set->fell_idle = false;
    if (idle && set->idle)
        set->idle(set->context);
}

int fdset_new(struct event_base *base, struct workers *workers, void (*idle)(void *context), void *context,
              struct fdset **set)
{
    AUTO(freep) struct fdset *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (struct fdset){.base = base, .workers = workers, .idle = idle, .context = context};
    made->settle = event_new(base, -1, 0, settle, made);
    if (!made->settle)
        return -ENOMEM;
    *set = TAKE(made);
    return 0;
}

void fdset_free(struct fdset *set)
{
    if (!set)
        return;
    while (!LIST_EMPTY(&set->entries))
        fdset_remove(LIST_FIRST(&set->entries));
    submit_disposal(set);
    event_free(set->settle);
    free(set);
}

static void destroy(struct fdset *set, int fd, unsigned properties, const struct fdset_hooks *hooks)
{
    if (hooks->destroy)
        hooks->destroy(hooks->context, fd);
    if (properties & FDSET_PERF_EVENT)
        dispose_later(set, (struct remnant){.fd = fd});
    else
        close(fd);
}

void fdset_remove(struct fdset_entry *entry)
{
    if (!entry || !entry->set) /* its own destructor may ask again */
        return;
    struct fdset *set = TAKE(entry->set);
    LIST_REMOVE(entry, link);
    if (set->dispatching == entry)
        set->dispatching = NULL;
    if (entry->event)
        event_free(TAKE(entry->event));
    if (entry->properties & FDSET_KEEPS_ALIVE && --set->live == 0) {
        set->fell_idle = true;
        event_active(set->settle, 0, 0);
    }
    destroy(set, entry->fd, entry->properties, &entry->hooks);
    free(entry);
}

/* libevent reports a hang-up as readability, so ask the fd itself. */
static bool has_hung_up(const struct fdset_entry *entry)
{
    if (entry->properties & FDSET_OUTLIVES_WRITERS)
        return false;
    if (!entry->hooks.readable)
        return true;
    struct pollfd state = {.fd = entry->fd, .events = POLLIN};
    if (poll(&state, 1, 0) <= 0 || !(state.revents & (POLLHUP | POLLERR | POLLNVAL)))
        return false;
    return entry->properties & FDSET_PERF_EVENT || !(state.revents & POLLIN);
}

static void dispatch(int fd, short what, void *context)
{
    struct fdset_entry *entry = context;
    struct fdset *set = entry->set;
    bool hung_up = has_hung_up(entry);
    set->dispatching = entry;
    if (entry->hooks.readable && (!hung_up || entry->properties & FDSET_PERF_EVENT))
        entry->hooks.readable(entry->hooks.context, fd);
    entry = TAKE(set->dispatching);
    if (hung_up)
        fdset_remove(entry);
}

static int begin_polling(struct fdset_entry *entry)
{
    short what = EV_READ | EV_PERSIST | (entry->properties & FDSET_OUTLIVES_WRITERS ? EV_ET : 0);
    entry->event = event_new(entry->set->base, entry->fd, what, dispatch, entry);
    return entry->event ? fdset_set_paused(entry, false) : -ENOMEM;
}

int fdset_add(struct fdset *set, int fd, unsigned properties, const struct fdset_hooks *hooks,
              struct fdset_entry **entry)
{
    static const struct fdset_hooks no_hooks;
    hooks = hooks ?: &no_hooks;
    struct fdset_entry *made = malloc(sizeof *made);
    if (!made) {
        destroy(set, fd, properties, hooks);
        return -ENOMEM;
    }
    *made = (struct fdset_entry){.set = set, .fd = fd, .properties = properties, .hooks = *hooks};
    LIST_INSERT_HEAD(&set->entries, made, link);
    set->live += !!(properties & FDSET_KEEPS_ALIVE);

    int r = properties & FDSET_POLLED ? begin_polling(made) : 0;
    if (r < 0) {
        fdset_remove(made);
        return r;
    }
    if (entry)
        *entry = made;
    return 0;
}

int fdset_set_paused(struct fdset_entry *entry, bool paused)
{
    if (!entry->event)
        return -EINVAL;
    return (paused ? event_del(entry->event) : event_add(entry->event, NULL)) < 0 ? negative_errno() : 0;
}

void fdset_unmap(struct fdset *set, void *address, size_t size)
{
    dispose_later(set, (struct remnant){.fd = -1, .address = address, .size = size});
}

unsigned fdset_live(const struct fdset *set)
{
    return set->live;
}
