"""The function tracers under the shipped unit. On this kernel, function_graph exists only at the top level."""

import re

from harness import wait_for
from tracing import SYSCALLS, Job, Server, in_tracefs, trace_json

TOP_LEVEL = ("ls instances; cat current_tracer tracing_on trace_clock trace_options tracing_cpumask "
             "set_event set_event_pid set_ftrace_pid set_ftrace_filter set_graph_function max_graph_depth; "
             "grep -Eo '[0-9]+\\)?$' buffer_size_kb | tr -d ')'")


def test_function_tracer_and_system_calls(service):
    text = service.ctl("ftrace", "-T", "*sys_getppid", "-N", "__ia32*", SYSCALLS, "loop", 5).stdout
    assert len(re.findall(r"syscalls-\d+ +\[\d+\] +[\d.]+: \w+sys_getppid <-\w+\n", text)) == 5
    assert len(trace_json(service, "trace", "-e", "getppid", SYSCALLS, "loop", 5)) == 5


def test_function_graph_puts_the_top_level_back(service):
    in_tracefs("echo 0 > options/overwrite; echo global > trace_clock; echo 64 > buffer_size_kb")
    before = in_tracefs(TOP_LEVEL)
    text = service.ctl("ftrace", "-G", "ksys_read", "-T", "ksys_*,vfs_*,read_zero", "--depth", 2, "-m", "1M",
                       SYSCALLS, "files", 3).stdout
    steps = [line.split("|")[1] for line in text.splitlines()]
    assert steps[-9:] == ["  ksys_read() {", "    vfs_read();", "  } /* ksys_read */"] * 3
    assert in_tracefs(TOP_LEVEL) == before


def test_a_top_level_in_use_is_left_alone(service):
    in_tracefs("echo vfs_write > set_ftrace_filter")
    try:
        before = in_tracefs(TOP_LEVEL)
        assert "in use" in service.ctl("ftrace", "-G", "vfs_read", "true", status=1).stderr
        assert in_tracefs(TOP_LEVEL) == before
    finally:
        in_tracefs("echo > set_ftrace_filter")


def test_the_top_level_is_put_back_after_a_kill(service, tree):
    before = in_tracefs(TOP_LEVEL)
    with Server(tree) as server, Job(service, "ftrace latency", "-T", "vfs_read", "-m", "64K", "-p", server.pid) as job:
        assert in_tracefs("cat current_tracer") == "function_graph\n"
        assert "another job" in service.ctl("ftrace", "-G", "vfs_read", "true", status=1).stderr
        service.kill()
        job.wait(1)
    service.start()
    wait_for(lambda: not in_tracefs("ls instances"), "the sweep")
    assert in_tracefs(TOP_LEVEL) == before
