#include "daemon/service/service.h"

#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "daemon/log.h"
#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#define STATUS_INTERVAL_NS (20 * NS_PER_S)

struct service {
    struct daemon *daemon;
    bool supervised;
    int n_passed;
    char **passed; /* the name of each fd from SD_LISTEN_FDS_START on; NULL once it is taken */
    struct engine_store store;
    struct event *tick;
    struct reason reload_failure;
};

static int take_passed(struct service *service, int index)
{
    free(TAKE(service->passed[index]));
    return SD_LISTEN_FDS_START + index;
}

static int store_take(void *context, const char *name)
{
    struct service *service = context;
    for (int i = 0; i < service->n_passed; i++)
        if (service->passed[i] && strcmp(service->passed[i], name) == 0)
            return take_passed(service, i);
    return -ENOENT;
}

static void store_keep(void *context, const char *name, int fd)
{
    int r = sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", name);
    if (r >= 0 && fd >= 0) {
        /* Maps and perf events poll as errors, for which systemd would drop them. */
        char message[NAME_MAX + 32];
        snprintf(message, sizeof message, "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
        r = sd_pid_notify_with_fds(0, false, message, &fd, 1);
    }
    if (r < 0)
        log_warning("cannot hand %s to systemd, so a restart may lose counts: %s", name, strerror(-r));
}

int service_new(struct daemon *daemon, struct service **service)
{
    AUTO(freep) struct service *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return -ENOMEM;
    fresh->daemon = daemon;
    fresh->supervised = getenv("NOTIFY_SOCKET");
    fresh->store = (struct engine_store){.take = store_take, .keep = store_keep, .context = fresh};
    fresh->n_passed = sd_listen_fds_with_names(true, &fresh->passed);
    if (fresh->n_passed < 0)
        return fresh->n_passed;
    *service = TAKE(fresh);
    return 0;
}

void service_free(struct service *service)
{
    if (!service)
        return;
    if (service->tick)
        event_free(service->tick);
    for (int i = 0; i < service->n_passed; i++)
        if (service->passed[i])
            close(take_passed(service, i));
    free(service->passed);
    free(service);
}

int service_take_socket(struct service *service)
{
    for (int i = 0; i < service->n_passed; i++)
        if (service->passed[i] && sd_is_socket_unix(SD_LISTEN_FDS_START + i, SOCK_STREAM, true, NULL, 0) > 0)
            return take_passed(service, i);
    return -ENOENT;
}

const struct engine_store *service_store(struct service *service)
{
    return service->supervised ? &service->store : NULL;
}

static void notify(struct service *service, const char *state)
{
    if (!service->supervised)
        return;
    struct engine_health health = {0};
    if (service->daemon->engine)
        engine_health(service->daemon->engine, &health);

    AUTO(buffer_release) struct buffer line = {0};
    buffer_printf(&line, "Counting %u cgroups on %u CPUs", health.live_cgroups, health.cpus);
    if (health.paused)
        buffer_add_text(&line, "; hardware counters are paused");
    if (health.untracked_cgroups)
        buffer_add_text(&line, "; cgroups past the limit are charged to their ancestors");
    if (*service->reload_failure.text) {
        buffer_add_text(&line, "; the last reload failed: ");
        text_add_printable(&line, service->reload_failure.text, strlen(service->reload_failure.text));
    }
    sd_notifyf(false, "%s\nSTATUS=%s", state, buffer_string(&line) ?: "");
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    notify(context, "WATCHDOG=1");
}

/* Another version's leftovers would stay attached to the kernel for as long as systemd held them. */
static void drop_unclaimed(struct service *service)
{
    for (int i = 0; i < service->n_passed; i++)
        if (service->passed[i]) {
            store_keep(service, service->passed[i], -1);
            close(take_passed(service, i));
        }
}

int service_ready(struct service *service)
{
    drop_unclaimed(service);
    if (!service->supervised)
        return 0;
    uint64_t watchdog_us, interval_ns = STATUS_INTERVAL_NS;
    if (sd_watchdog_enabled(false, &watchdog_us) > 0)
        interval_ns = MIN(interval_ns, watchdog_us / 3 * NS_PER_US);
    struct timeval interval = clock_timeval(interval_ns);
    service->tick = event_new(service->daemon->base, -1, EV_PERSIST, on_tick, service);
    if (!service->tick || event_add(service->tick, &interval) < 0)
        return -ENOMEM;
    notify(service, "READY=1");
    return 0;
}

void service_reloading(struct service *service)
{
    sd_notify(false, "RELOADING=1");
}

void service_reloaded(struct service *service, const struct reason *failure)
{
    service->reload_failure = failure ? *failure : (struct reason){0};
    notify(service, "READY=1");
}

void service_stopping(struct service *service)
{
    sd_notify(false, "STOPPING=1\nSTATUS=");
}
