#include "daemon/profile/continuous/scrape.h"

#include <event2/event.h>

#include "daemon/profile/settings.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/varlink/message.h"

#define SCRAPES_MAX 16
#define DEFAULT_SECONDS 30
#define SECONDS_MAX 600

struct scrape {
    struct window_query query; /* first */
    struct scrapes *owner;
    struct http_request *request;
    struct event *timer;
    LIST_ENTRY(scrape) link;
};

static void finish(struct window_query *query, int r, const struct reason *reason)
{
    struct scrape *scrape = (struct scrape *)query;
    if (r < 0)
        http_fail(scrape->request, r == -EINVAL ? 400 : 503, "%s", reason->text);
    else
        http_reply(scrape->request, "application/octet-stream", &query->pprof);
    scrape->owner->count--;
    if (scrape->timer)
        event_free(scrape->timer);
    buffer_release(&query->pprof);
    names_filter_free(query->filter);
    free(scrape);
}

static void on_elapsed(int fd, short what, void *context)
{
    struct scrape *scrape = context;
    LIST_REMOVE(scrape, link);
    scrape->query.until_ns = clock_ns(CLOCK_REALTIME);
    struct reason reason;
    int r = continuous_ask(scrape->owner->continuous, &scrape->query, &reason);
    if (r < 0)
        finish(&scrape->query, r, &reason);
}

static int read_filter(struct scrape *scrape, struct reason *reason)
{
    static const char *const keys[][2] = {
        {"cgroup", "cgroups"}, {"unit", "units"},           {"container", "containers"},
        {"pod", "pods"},       {"namespace", "namespaces"},
    };
    AUTO(json_object_putp) struct json_object *lists = json_object_new_object();
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const char *pattern = http_query(scrape->request, keys[i][0]);
        if (!pattern)
            continue;
        struct json_object *list = lists ? json_object_new_array() : NULL;
        if (!list)
            return reason_set(reason, -ENOMEM, "%m");
        json_object_array_add(list, json_object_new_string(pattern));
        json_object_object_add(lists, keys[i][1], list);
    }
    return names_filter_new(lists, &scrape->query.filter, reason);
}

static int schedule(struct scrape *scrape, struct reason *reason)
{
    const char *text = http_query(scrape->request, "seconds");
    uint64_t seconds = DEFAULT_SECONDS;
    if (text && (units_parse_number(text, &seconds, NULL) < 0 || seconds < 1 || seconds > SECONDS_MAX))
        return reason_set(reason, -EINVAL, "seconds must be a whole number from 1 to %d", SECONDS_MAX);
    int r = read_filter(scrape, reason) ?: continuous_check(scrape->owner->continuous, reason);
    if (r < 0)
        return r;
    scrape->timer = evtimer_new(scrape->owner->daemon->base, on_elapsed, scrape);
    if (!scrape->timer || evtimer_add(scrape->timer, &(struct timeval){.tv_sec = (time_t)seconds}) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    LIST_INSERT_HEAD(&scrape->owner->waiting, scrape, link);
    continuous_cut(scrape->owner->continuous);
    return 0;
}

void scrape_begin(struct http_request *request, void *scrapes)
{
    struct scrapes *owner = scrapes;
    const struct profile_settings *settings = config_get(owner->daemon->config, &profile_section);
    if (!settings->serve_http) {
        http_fail(request, 403, "profiles are not served: set ServeHttp=yes in the [Profile] section");
        return;
    }
    struct scrape *scrape = owner->count < SCRAPES_MAX ? malloc(sizeof *scrape) : NULL;
    if (!scrape) {
        http_fail(request, 503, "too many profiles are being scraped");
        return;
    }
    *scrape = (struct scrape){{clock_ns(CLOCK_REALTIME), .output_fd = -1, .done = finish}, owner, request};
    owner->count++;
    struct reason reason;
    int r = schedule(scrape, &reason);
    if (r < 0)
        finish(&scrape->query, r, &reason);
}

void scrapes_cancel(struct scrapes *scrapes)
{
    for (struct scrape *scrape; (scrape = LIST_FIRST(&scrapes->waiting));) {
        LIST_REMOVE(scrape, link);
        finish(&scrape->query, -ESHUTDOWN, &(struct reason){"perfd is stopping"});
    }
}
