#include "daemon/profile/continuous/window.h"

#include "daemon/profile/labels.h"
#include "lib/stacks/pprof.h"

struct slice {
    struct slice *next;
    uint64_t start_ns, end_ns;
    size_t size;
    char pprof[];
};

int window_add(struct window *window, const struct stacks_info *info, const struct buffer *pprof)
{
    struct slice *slice = malloc(sizeof *slice + pprof->size);
    if (!slice)
        return -ENOMEM;
    *slice = (struct slice){NULL, info->start_ns, info->start_ns + info->duration_ns, pprof->size};
    memcpy(slice->pprof, pprof->data, pprof->size);
    *(window->newest ? &window->newest->next : &window->oldest) = slice;
    window->newest = slice;
    window->bytes += sizeof *slice + slice->size;
    window->n_slices++;
    return 0;
}

void window_trim(struct window *window, uint64_t oldest_ns, size_t max_bytes)
{
    while (window->oldest && (window->oldest->end_ns < oldest_ns || window->bytes > max_bytes)) {
        struct slice *slice = window->oldest;
        window->oldest = slice->next;
        window->bytes -= sizeof *slice + slice->size;
        window->n_slices--;
        free(slice);
    }
    if (!window->oldest)
        window->newest = NULL;
}

static bool overlaps(const struct slice *slice, uint64_t since_ns, uint64_t until_ns)
{
    uint64_t start_ns = MAX(since_ns, slice->start_ns), end_ns = MIN(until_ns, slice->end_ns);
    return end_ns > start_ns &&
           end_ns - start_ns > MIN(slice->end_ns - slice->start_ns, until_ns - since_ns) / 2;
}

int window_merge(const struct window *window, uint64_t since_ns, uint64_t until_ns,
                 const struct names_filter *filter, struct stacks *profile, struct reason *reason)
{
    struct stacks_info *info = stacks_info(profile);
    info->start_ns = info->duration_ns = 0;
    for (const struct slice *slice = window->oldest; slice; slice = slice->next) {
        if (!overlaps(slice, since_ns, until_ns))
            continue;
        AUTO(stacks_freep) struct stacks *part = NULL;
        int r = pprof_read(slice->pprof, slice->size, &part, reason);
        if (r < 0)
            return r;
        r = stacks_merge(profile, part, filter ? labels_match : NULL, (void *)filter);
        if (r < 0)
            return reason_set(reason, r, "cannot add up the profile: %m");
        info->start_ns = info->start_ns ?: slice->start_ns;
        info->duration_ns += slice->end_ns - slice->start_ns;
    }
    return 0;
}
