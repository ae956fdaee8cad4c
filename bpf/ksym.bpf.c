/*
 * Asks the kernel what function an address is in. It is never attached: the daemon runs it for each address.
 */
#include "bpf/kernel.h"

char name[512];

SEC("raw_tp")
int find_name(struct bpf_raw_tracepoint_args *context)
{
    static const char format[] = "%ps";
    __u64 address = context->args[0];
    return bpf_snprintf(name, sizeof name, format, &address, sizeof address) > 0;
}
