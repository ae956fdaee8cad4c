#include "lib/events/modifiers.h"

#include <string.h>

#define PRECISE_MAX 3

static unsigned occurrences(const char *letters, char letter)
{
    unsigned count = 0;
    for (; *letters; letters++)
        count += *letters == letter;
    return count;
}

/* Only the PMU knows how precise it can be. */
static unsigned most_precise(const struct evspec_pmu *pmu)
{
    struct perf_event_attr attr = pmu->attr;
    attr.disabled = true;
    attr.sample_period = attr.sample_period ?: 1000000;
    int cpu = pmu->all_cpus ? -1 : cpulist_next(&pmu->cpus, 0);
    for (attr.precise_ip = PRECISE_MAX; attr.precise_ip > 0; attr.precise_ip--) {
        AUTO(closep) int fd = evspec_open("", &attr, 0, cpu, -1, 0, NULL);
        if (fd >= 0)
            break;
    }
    return attr.precise_ip;
}

int modifiers_apply(struct evspec *event, bool leads, const char *own, const char *group,
                    struct reason *reason)
{
    if (event->kind != EVSPEC_PERF && (*own || strpbrk(group, "ukhGH")))
        return reason_set(reason, -EINVAL, "it comes from the scheduler, and takes no modifiers");
    unsigned has[128] = {0};
    for (const char *letter = MODIFIER_LETTERS; *letter; letter++)
        has[(int)*letter] = occurrences(own, *letter) + occurrences(group, *letter);
    if (has['p'] > PRECISE_MAX)
        return reason_set(reason, -EINVAL, "the most precise level is :ppp");

    event->leader_sampling = has['S'];
    event->weak_group = has['W'];
    for (size_t i = 0; i < event->n_pmus; i++) {
        struct perf_event_attr *attr = &event->pmus[i].attr;
        if (has['u'] || has['k'] || has['h']) {
            attr->exclude_user = !has['u'];
            attr->exclude_kernel = !has['k'];
            attr->exclude_hv = !has['h'];
        }
        /* As in perf, an event with modifiers counts in guests too, unless they include u or p. */
        if (has['G'] || has['H']) {
            attr->exclude_guest = !has['G'];
            attr->exclude_host = !has['H'];
        } else if (*own || *group)
            attr->exclude_guest &= has['u'] || has['p'] || has['P'] || !*own;
        attr->exclude_idle = has['I'] > 0;
        attr->pinned = leads && has['D'];
        attr->exclusive = leads && has['e'];
        attr->precise_ip = has['P'] ? most_precise(&event->pmus[i]) : has['p'];
    }
    return 0;
}
