#include "daemon/profile/code/ksym.h"

#include <bpf/bpf.h>

#include "bpf/ksym.skel.h"

struct ksym_bpf *ksym_new(void)
{
    bool possible = libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_snprintf, NULL) == 1;
    return possible ? ksym_bpf__open_and_load() : NULL;
}

void ksym_free(struct ksym_bpf *ksym)
{
    ksym_bpf__destroy(ksym);
}

void ksym_name(struct ksym_bpf *ksym, uint64_t address, struct buffer *names)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof address);
    const char *name = ksym->bss->name;
    /* The kernel writes "name", "name [module]" or the address. */
    if (bpf_prog_test_run_opts(bpf_program__fd(ksym->progs.find_name), &run) == 0 && run.retval &&
        *name != '0')
        buffer_add(names, name, strcspn(name, " "));
    buffer_add_char(names, '\0');
}
