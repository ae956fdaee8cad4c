/* Reports the last counts of inherited perf events. A thread frees its own as it exits. */

#include <asm/ptrace.h>

#include "bpf/perf_event.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u64);
    __type(value, struct exit_place);
} places SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, EXITS_RING_BYTES);
} exits SEC(".maps");

__u64 lost;

/* Of the functions that see the event then, this one is neither static nor renamed on any kernel. */
SEC("kprobe/security_perf_event_free")
int BPF_KPROBE(exits_free, struct perf_event___counts *event)
{
    __u64 id = BPF_CORE_READ(event, parent, id), task = bpf_get_current_pid_tgid();
    const struct exit_place *place = bpf_map_lookup_elem(&places, &id);
    if (!place)
        return 0;

    struct exit_counts counts = {*place, (__s32)(task >> 32), (__s32)task};
    read_counts(event, &counts);
    bool filling = bpf_ringbuf_query(&exits, BPF_RB_AVAIL_DATA) > EXITS_RING_BYTES / 8;
    if (bpf_ringbuf_output(&exits, &counts, sizeof counts, filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
        __sync_fetch_and_add(&lost, 1);
    return 0;
}
