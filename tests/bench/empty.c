/* Keeps a program that does nothing on the switch path until its input ends: the least that any can cost. */

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <stdio.h>

int main(void)
{
    static const struct bpf_insn return_zero[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
    struct bpf_prog_load_opts options = {
        .sz = sizeof options,
        .expected_attach_type = BPF_TRACE_RAW_TP,
        .attach_btf_id = libbpf_find_vmlinux_btf_id("sched_switch", BPF_TRACE_RAW_TP),
    };
    int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, "empty", "Dual MIT/GPL", return_zero, 2, &options);
    if (program < 0 || bpf_raw_tracepoint_open(NULL, program) < 0)
        err(1, "cannot attach the program");
    puts("attached");
    fflush(stdout);
    getchar();
    return 0;
}
