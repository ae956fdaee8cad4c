#include "daemon/service/reload.h"

#include <signal.h>

#include "daemon/counts/counts.h"
#include "daemon/log.h"
#include "daemon/service/service.h"
#include "daemon/socket/server.h"

/* A caller is answered by a round that began after it asked, and so read the files as it left them. */
struct waiter {
    struct call *call;
    uint64_t round;
    LIST_ENTRY(waiter) link;
};

struct reload {
    struct daemon *daemon;
    const struct settings_source *source;
    struct event *hangup;
    LIST_HEAD(, waiter) waiters;
    uint64_t round;
    bool running, wanted, abandoned;

    /* The worker's until it is done. */
    struct work work;
    struct config *config;
    gid_t admin_group;
    int result;
    struct reason reason;
};

static void request(struct reload *reload);

static void waiter_free(void *context)
{
    struct waiter *waiter = context;
    LIST_REMOVE(waiter, link);
    free(waiter);
}

static void finish(struct reload *reload, int r)
{
    if (r < 0)
        log_event(LOG_ERR, "reload-failed", "%s", reload->reason.text);
    else
        log_event(LOG_INFO, "reloaded", "reloaded the configuration");
    service_reloaded(reload->daemon->service, r < 0 ? &reload->reason : NULL);

    for (struct waiter *waiter = LIST_FIRST(&reload->waiters), *next; waiter; waiter = next) {
        next = LIST_NEXT(waiter, link);
        if (waiter->round > reload->round)
            continue;
        if (r < 0)
            call_fail(waiter->call, r, "%s", reload->reason.text);
        else
            call_reply(waiter->call, REPLY_LAST, NULL);
        waiter_free(waiter);
    }
    config_free(TAKE(reload->config));
    reload->running = false;
    if (reload->wanted)
        request(reload);
}

static void refuse(struct reload *reload, int r, const struct reason *reason)
{
    finish(reload, reason_set(&reload->reason, r, "%.470s; the running configuration stays", reason->text));
}

static void on_counts_changed(void *context, int r, const struct reason *reason)
{
    struct reload *reload = context;
    struct daemon *daemon = reload->daemon;
    if (reload->abandoned)
        return;
    if (r < 0) {
        refuse(reload, r, reason);
        return;
    }

    AUTO(config_freep) struct config *previous = daemon->config;
    daemon->config = TAKE(reload->config);
    server_set_admin_group(daemon->server, reload->admin_group);
    int result = 0;
    for (const struct feature *const *feature = daemon_features; *feature; feature++) {
        struct reason why = {0};
        if (!(*feature)->reload || (r = (*feature)->reload(daemon, &why)) >= 0)
            continue;
        result = reason_set(&reload->reason, r, "%s; %s", why.text,
                            result ? reload->reason.text : "the other settings have been applied");
    }
    finish(reload, result);
}

static void load(void *context)
{
    struct reload *reload = context;
    reload->result = settings_load(reload->source, &reload->config, &reload->admin_group, &reload->reason);
}

/* The events go first: they are what can still turn out to be wrong. */
static void on_loaded(void *context)
{
    struct reload *reload = context;
    if (reload->abandoned)
        return;
    if (reload->result < 0) {
        refuse(reload, reload->result, &reload->reason);
        return;
    }
    int r = counts_reconfigure(reload->daemon, reload->config, on_counts_changed, reload, &reload->reason);
    if (r < 0)
        refuse(reload, r, &reload->reason);
}

static void request(struct reload *reload)
{
    reload->wanted = reload->running;
    if (reload->running)
        return;
    reload->running = true;
    reload->round++;
    service_reloading(reload->daemon->service);
    reload->work = (struct work){.run = load, .done = on_loaded, .context = reload};
    workers_submit(reload->daemon->workers, &reload->work);
}

static void on_hangup(evutil_socket_t number, short what, void *context)
{
    request(context);
}

static void handle_reload(struct call *call, struct json_object *parameters, void *context)
{
    struct reload *reload = context;
    struct waiter *waiter = malloc(sizeof *waiter);
    if (!waiter) {
        call_fail(call, -ENOMEM, "out of memory");
        return;
    }
    *waiter = (struct waiter){.call = call, .round = reload->round + 1};
    LIST_INSERT_HEAD(&reload->waiters, waiter, link);
    call_set_hooks(call, &(struct call_hooks){.cancelled = waiter_free, .context = waiter});
    request(reload);
}

static const struct method methods[] = {{"Reload", handle_reload, .admin = true}, {0}};

static const struct interface interface = {
    .name = "io.perfd.Service",
    .description = "# Controls the daemon itself.\n"
                   "interface io.perfd.Service\n\n"
                   "# Re-reads the configuration, and replies once it is in effect.\n"
                   "method Reload() -> ()\n",
    .methods = methods,
};

int reload_new(struct daemon *daemon, const struct settings_source *source, struct reload **reload)
{
    struct reload *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return -ENOMEM;
    fresh->daemon = daemon;
    fresh->source = source;
    fresh->hangup = evsignal_new(daemon->base, SIGHUP, on_hangup, fresh);
    int r = fresh->hangup && event_add(fresh->hangup, NULL) == 0
                ? server_add_interface(daemon->server, &interface, fresh)
                : -ENOMEM;
    if (r < 0) {
        reload_free(fresh);
        return r;
    }
    *reload = fresh;
    return 0;
}

void reload_abandon(struct reload *reload)
{
    if (reload)
        reload->abandoned = true;
}

void reload_free(struct reload *reload)
{
    if (!reload)
        return;
    if (reload->hangup)
        event_free(reload->hangup);
    config_free(reload->config);
    free(reload);
}
