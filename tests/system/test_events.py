"""Events in perf's syntax. perfd and perf both see a sysfs tree that the test builds, and must agree."""

import json
import os
import platform
import re
import subprocess
from pathlib import Path

import pytest

from conftest import need_root
from fleet import assert_for_members_only, private_mounts, write_tree
from harness import Daemon, VarlinkError

DEVICES = Path("/sys/bus/event_source/devices")
FIELDS = {"type", "config", "config1", "config2", "bp_type", "sample_period", "freq", "pinned", "exclusive",
          "exclude_user", "exclude_kernel", "exclude_hv", "exclude_idle", "exclude_host", "exclude_guest", "precise_ip"}


def pmu(name, number, **files):
    return {f"{name}/type": number} | {f"{name}/{path.replace('__', '/')}": text for path, text in files.items()}


def core(name, number, **files):
    return pmu(name, number, format__event="config:0-7,32-35", format__umask="config:8-15", format__edge="config:18",
               format__cmask="config:24-31", format__ldlat="config1:0-15", events__retired="event=0xc0,umask=1",
               **files)


def controller(index, cpus):
    return pmu(f"uncore_imc_{index}", 1020 + index, cpumask=cpus, format__event="config:0-7",
               format__umask="config:8-15", events__cas_count_read="event=0x04,umask=0x03",
               **{"events__cas_count_read.scale": "6.103515625e-5", "events__cas_count_read.unit": "MiB"})


BUILT_IN = pmu("software", 1) | pmu("tracepoint", 2) | pmu("breakpoint", 5)
UNCORE = controller(0, 0) | controller(1, 0) | controller(10, 0)
HOSTS = {
    "bare": BUILT_IN,
    "server": BUILT_IN | UNCORE | core("cpu", 4, events__slow="event=0xcd,ldlat=?"),
    "hybrid": BUILT_IN | core("cpu_core", 4, cpus=0, events__slots="event=0,umask=4") | core("cpu_atom", 1008, cpus=1),
}


class Host:
    def __init__(self, daemon, enter):
        self.daemon, self.enter = daemon, enter

    def resolve(self, events):
        return self.daemon.call("io.perfd.Events.Resolve", events=events)["events"]

    def refusal(self, events):
        with pytest.raises(VarlinkError) as caught:
            self.resolve(events)
        return caught.value.parameters["message"]

    def attrs(self, events):
        return [{field: int(value, 16) for field, value in target["attr"].items() if int(value, 16)}
                for event in self.resolve(events) for target in event["pmus"]]

    def perf_attrs(self, events):
        """What perf first asks of the kernel for each event."""
        log = subprocess.run(["perf", "stat", "-vv", "-e", events, "true"], preexec_fn=self.enter, text=True,
                             capture_output=True).stderr
        attrs, retry = [], False
        for block in log.split("perf_event_attr:\n")[1:]:
            fields = re.findall(r"^  (?:\{ )?(\w+)(?:, (\w+) \})? +(0x\w+|\d+)$", block, re.M)
            if not retry:
                attrs.append({name: int(value, 0) for *names, value in fields for name in names if name in FIELDS})
            retry = "switching off" in block
        assert attrs, log
        return attrs


def host_fixture(kind):
    @pytest.fixture(scope="module", name=kind)
    def host(tmp_path_factory):
        need_root()
        folder = tmp_path_factory.mktemp(kind)
        write_tree(folder, HOSTS[kind])
        enter = private_mounts([(folder, DEVICES)])
        with Daemon("--events", "cpu-time", preexec_fn=enter, env=os.environ | {"LIBPFM_FORCE_PMU": "skl"}) as daemon:
            yield Host(daemon, enter)
    return host


bare_host, server_host, hybrid_host = map(host_fixture, HOSTS)
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="libpfm and perf know Intel's cores only on x86")


@pytest.mark.parametrize("events", [
    "cpu-clock,task-clock,cs,context-switches,migrations,faults,minor-faults,major-faults,cgroup-switches",
    "alignment-faults,emulation-faults,dummy,1:0x3",
    "cs:u,cs:k,cs:h,cs:uk,cs:G,cs:H,cs:GH,cs:I,cs:D,cs:e,cs:kG,cs:p,cs:kppp",
    "{cs,faults}", "{cs,faults:k}:u", "{cs,faults}:D,migrations", "{cs:u,faults}:k", "{cs,faults}:H",
    "cs/name=mine/u", "sched:sched_process_exec", "sched:sched_process_f*k:k",
    "mem:0x1000", "mem:0x1000/8:w", "mem:4096:x", "mem:0x1000:rw:u",
    "cycles", "cpu-cycles:u", "instructions:k", "cache-references", "cache-misses", "branches", "branch-misses",
    "bus-cycles", "ref-cycles", "stalled-cycles-frontend", "idle-cycles-backend",
    "l1d-miss", "LLC", "Data-TLB-write-miss", "r1a8", "rc0:u", "cpu/r1a8/", "cpu/r0x1a8/",
    "cpu/event=0x3c/", "cpu/event=0x1c0,umask=2,edge,cmask=12/k", "cpu/config=7,config1=8,config2=9/",
    "cpu/retired/", "cpu/retired,cmask=2/u", "retired", "cpu/event=retired/", "cpu/slow,ldlat=30/",
])
def test_attributes_are_those_of_perf(server, events):
    assert server.attrs(events) == server.perf_attrs(events)


def without_guests(attrs):
    """perf stops asking to leave out guests once a PMU has refused an event."""
    return sorted(sorted(item for item in attr.items() if item[0] != "exclude_guest") for attr in attrs)


def test_every_listed_cache_event_is_that_of_perf(server):
    names = [event["name"] for event in server.daemon.call("io.perfd.Events.List", kinds=["cache"])["events"]]
    assert len(names) == 32
    assert without_guests(server.attrs(",".join(names))) == without_guests(server.perf_attrs(",".join(names)))


@pytest.mark.parametrize("events, boxes", [("uncore_imc/cas_count_read/", 3), ("imc/cas_count_read/", 3),
                                           ("cas_count_read", 3), ("uncore_imc_0/cas_count_read/", 1)])
def test_an_uncore_event_is_one_event_of_the_host_on_every_box(server, events, boxes):
    event, = server.resolve(events)
    assert (event["hostWide"], event["unit"], event["scale"]) == (True, "MiB", 2**-14)
    assert [target["cpus"] for target in event["pmus"]] == [[0]] * boxes
    assert without_guests(server.attrs(events)) == without_guests(server.perf_attrs(events))


@on_x86
@pytest.mark.parametrize("events", ["cycles", "instructions:u", "r1a8", "cpu_atom/event=0x3c/", "cpu_core/cycles/",
                                    "cpu_core/slots/", "retired"])
def test_two_kinds_of_core_get_the_attributes_of_perf(hybrid, events):
    assert without_guests(hybrid.attrs(events)) == without_guests(hybrid.perf_attrs(events))


def test_an_event_counts_on_each_kind_of_core_that_has_it(hybrid):
    both, big = {"cpu_atom": [1], "cpu_core": [0]}, {"cpu_core": [0]}
    events = hybrid.resolve("cycles,LLC-load-misses,cpu/event=0x3c/,slots,cpu/slots/")
    assert [{target["name"]: target["cpus"] for target in event["pmus"]} for event in events] == [both] * 3 + [big] * 2
    assert not any(event["hostWide"] for event in events)


@on_x86
def test_vendor_names_come_from_libpfm(server):
    # Skylake's MEM_LOAD_RETIRED.L3_MISS is event D1, mask 20.
    assert server.attrs("mem_load_retired.l3_miss:u") == server.attrs("cpu/event=0xd1,umask=0x20/u")
    assert server.attrs("cpu/MEM_LOAD_RETIRED.L3_MISS,cmask=1/") == server.attrs("r10020d1")
    assert '"mem_load_retired.l3_miss"' in server.refusal("mem_load_retired.l3_mis")
    assert "mem_load_retired.l3_miss" in server.daemon.ctl("list", "vendor", "l3_miss").stdout


def test_terms_set_how_often_to_sample(server):
    assert [(attr["sample_period"], attr.get("freq")) for attr in server.attrs("cs/period=1000/,cycles/freq=99/")] == [
        (1000, None), (99, 1)]


def test_names_groups_and_stray_spaces(server):
    events = server.resolve(" CS , {Cycles:u, cpu/event=1,name='a,b'/ }:k ,,\r\ncpu-time")
    assert [(event["name"], event["leader"]) for event in events] == [
        ("cs", 0), ("cycles:u", 1), ("a,b", 1), ("cpu-time", 3)]


@pytest.mark.parametrize("events, words", [
    ("cylces", 'nearest is "cycles"'), ("cs,page-fault:u", 'nearest is "page-faults"'),
    ("L1-dcache-load-mises", '"L1-dcache-load-misses"'), ("sched:sched_swich", '"sched:sched_switch"'),
    ("sched_switch", '"sched:sched_switch"'), ("cpu/evnt=1/", 'nearest is "event"'), ("cpu/retierd/", '"retired"'),
    ("cpo/event=1/", 'nearest is "cpu"'), ("cpu/umask=256/", "at most 0xff"), ("cpu/slow/", 'value for "ldlat"'),
    ("cpu/event=1", "closing"), ("cs:z", "the modifiers are"), ("cycles:pppp", ":ppp"), ("cpu-time:u", "no modifiers"),
    ("{cs", 'lacks its "}"'), ("cs}", "closes no group"), ("{cs,{faults}}", "nested"), ("{}", "empty"), (" ", "empty"),
    ("cs{faults}", "comma is missing"), ("mem:here", "mem:ADDRESS"),
    pytest.param("cs," * 4097, "at most 4096 events", id="events"),
    pytest.param("c" * 1025, "1024 bytes", id="name"),
    pytest.param(" " * 65537, "65536 bytes", id="list"),
    pytest.param(f"cpu/{'edge,' * 65}/", "64 terms", id="terms"),
])
def test_a_mistake_is_named(server, events, words):
    assert words in server.refusal(events)


@pytest.mark.parametrize("events, words", [
    ("cycles", "no hardware counters"), ("r1a8", "no hardware counters"), ("cpu/event=1/", "no hardware counters"),
    ("uncore_imc/cas_count_read/", 'no PMU "uncore_imc"'), ("energy-pkg", "no PMU of this host"),
    pytest.param("mem_load_retired.l3_miss", "no hardware counters", marks=on_x86),
])
def test_what_other_hosts_have_is_no_mistake(bare, events, words):
    lacking, other = bare.resolve(f"{events},cs")
    assert words in lacking["unavailable"] and not lacking["pmus"]
    assert other["pmus"]


def test_list_shows_what_can_be_counted(bare):
    text = bare.daemon.ctl("list").stdout
    assert re.search(r"^  context-switches or cs +Switches", text, re.M) and "  sched:sched_switch\n" in text
    assert "Hardware events:\n  none: this host has no hardware counters" in text
    assert re.search(r"instructions +unavailable: ", bare.daemon.ctl("list", "--all", "hw").stdout)
    assert "no event matches" in bare.daemon.ctl("list", "no-such-thing", status=1).stderr


def test_list_takes_kinds_and_patterns_and_its_names_resolve(server):
    def names(*arguments):
        return [event["name"] for event in json.loads(server.daemon.ctl("list", "--json", *arguments).stdout)["events"]]

    assert names("pmu") == ["cpu/retired/", "cpu/slow/", "uncore_imc/cas_count_read/"]
    assert names("software", "M*-faults") == ["minor-faults", "major-faults"]
    listed = names("sw", "hw", "cache") + names("sched:*")
    assert [event["name"] for event in server.resolve(",".join(listed))] == listed
    assert "at most 64 patterns" in server.daemon.ctl("list", *["x"] * 65, status=1).stderr


def test_list_explains_events(server):
    text = server.daemon.ctl("list", "-e", "{cycles,instructions}:u,uncore_imc_1/cas_count_read/").stdout
    assert "instructions, grouped with cycles\n  cpu: type=0 config=0x1 exclude_kernel=0x1" in text
    assert "for the host\n  uncore_imc_1: type=0x3fd config=0x304 on CPUs 0\n" in text
    assert "nearest" in server.daemon.ctl("list", "-e", "cylces", status=1).stderr
    server.daemon.ctl("list", "-e", "cs", "software", status=2)


def test_members_of_the_group_may_ask(bare):
    assert_for_members_only(bare.daemon, "io.perfd.Events.List", kinds=["software"])
    assert_for_members_only(bare.daemon, "io.perfd.Events.Resolve", events="cs")
