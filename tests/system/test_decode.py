"""perfctl decode on generated recordings, against the generator's own truth."""

import itertools
import json
import os
import pty
import random
import re
import shutil
import struct
import subprocess

import pytest

from decoding import branches, decode, folded, lines, perf_branches
from etm import container, packets
from etm.session import CLOCKS, LAYOUTS, NS_PER_TICK, TIME_ZERO, Session, Setup, random_schedule
from harness import BUILD, PERFCTL, wait_for

MIXES = [setup for setup in itertools.starmap(Setup, itertools.product(LAYOUTS, (True, False), CLOCKS, (0, 1, 2)))
         if setup.is_possible()]


def assert_true_to(session, folder):
    arguments = session.write(folder)
    samples = lines(*arguments)
    assert branches(samples) == session.truth.branches
    assert not any("gap" in sample for sample in samples)
    assert folded(*arguments) == session.truth.stacks


def two_processes(setup=Setup(), seed=0):
    session = Session(setup, seed)
    return session, session.start(100, session.program("/bin/a")), session.start(200, session.program("/bin/b"))


@pytest.mark.parametrize("seed", range(len(MIXES)), ids=lambda seed: "{0.layout}-{1}-{0.clock}-v{0.version}".format(
    MIXES[seed], "framed" if MIXES[seed].formatted else "raw"))
def test_random_schedule(seed, tmp_path):
    mix = MIXES[seed]
    seed += 1000 * int(os.environ.get("PERFD_SEED", 0))
    rng = random.Random(seed)
    setup = Setup(mix.layout, mix.formatted, mix.clock, mix.version, ete=mix.version > 0 and rng.random() < 0.5,
                  ids=rng.choice(["", "cid", "vmid"]), piped=rng.random() < 0.3, kernel=rng.random() < 0.5)
    session = random_schedule(setup, seed)
    arguments = session.write(tmp_path, rounds=rng.random() < 0.7)
    done = decode(*arguments, "--itrace=bi7i", "--json")
    assert done.stderr == ""
    samples = json.loads(f"[{','.join(done.stdout.splitlines())}]")
    found, truth = branches(s for s in samples if s["kind"] != "insn"), session.truth.branches
    if setup.layout == "thread-old" and not setup.formatted:
        truth = [branch._replace(cpu=0) for branch in truth]
    if not setup.sliced and setup.clock == "none":
        assert sorted(found, key=lambda b: b.cpu) == sorted(truth, key=lambda b: b.cpu)
        return
    assert found == truth
    assert folded(*arguments) == session.truth.stacks
    for field in "timeNs", "timestamp":
        values = [s.get(field, 0) for s in samples]
        assert values == sorted(values) or field == "timeNs" and not setup.sliced and setup.clock == "counter"
    if setup.clock == "kernel":
        assert all(s["timeNs"] == TIME_ZERO + NS_PER_TICK * s["timestamp"] for s in samples)


@pytest.mark.parametrize("setup", [Setup("thread-old"), Setup("cpu", clock="counter", ids="cid")])
def test_perf_reads_the_generator_as_we_do(setup, tmp_path):
    """One thread on one CPU, which perf gets right but for trace ends."""
    session = Session(setup)
    session.run(session.start(100, session.program("/bin/a")), 1, 500)
    assert perf_branches(*session.write(tmp_path)) == [(b.source, b.target) for b in session.truth.branches if b.target]


@pytest.mark.parametrize("period", [1, 3, 50])
def test_every_nth_instruction_of_each_thread(period, tmp_path):
    session, one, other = two_processes(Setup(kernel=True))
    for cpu in range(8):
        session.run(one, cpu % 3, 20)
        session.run(other, cpu % 2, 20)
    samples = lines(*session.write(tmp_path), f"--itrace=i{period}i")
    for tid in 100, 200:
        ran = [address for owner, address in session.truth.instructions if owner == tid]
        assert [int(s["ip"], 16) for s in samples if s["tid"] == tid] == ran[period - 1::period]


@pytest.mark.parametrize("formatted", [True, False])
def test_outgoing_thread_is_flushed_against_its_own_maps(formatted, tmp_path):
    """Without context ids, and with the two programs at one address. Slices end in the middle of calls."""
    session, one, other = two_processes(Setup(formatted=formatted))
    depths = []
    for thread in [one, other] * 10:
        session.run(thread, 2, 4)
        depths.append(len(thread.callers))
    assert max(depths) > 1
    assert_true_to(session, tmp_path)
    ends = [s for s in lines(*session.write(tmp_path)) if s["kind"] == "tr end"]
    assert {(s["tid"], s["fromFile"]) for s in ends} == {(100, "/bin/a"), (200, "/bin/b")}


@pytest.mark.parametrize("first_to_exit", [0, 1])
@pytest.mark.parametrize("first_to_run", [0, 1])
def test_exit_leaves_another_threads_fragments_for_its_maps(first_to_exit, first_to_run, tmp_path):
    session = Session(Setup())
    threads = [session.start(pid, session.program(f"/bin/p{pid}"), mapped=False) for pid in (100, 200)]
    for cpu, turn in itertools.product((0, 1, 0), (0, 1)):
        session.run(threads[first_to_run ^ turn], cpu)
    for thread in threads[first_to_exit], threads[1 - first_to_exit]:
        session.map(thread)
        session.exit(thread)
    assert_true_to(session, tmp_path)


def allocations(*arguments):
    """Fails each allocation in turn, and returns how many there are."""
    done = subprocess.run([BUILD / "tests/tools/decode-failing", *arguments, "-o", os.devnull], capture_output=True,
                          text=True)
    assert done.returncode == 0, done.stderr[-500:]
    assert done.stderr.count("perfctl: out of memory\n") == int(done.stdout)
    return int(done.stdout)


def test_cpu_without_data_has_no_queue_and_no_thread(tmp_path):
    def cost(cpus, used):
        session, one, _ = two_processes(Setup(cpus=cpus))
        for cpu in range(cpus):
            session.report(one, cpu, b"")
        for cpu in used:
            session.run(one, cpu)
        assert_true_to(session, tmp_path)
        return allocations(*session.write(tmp_path))

    assert cost(2, [1, 1]) == cost(40, [1, 1]) < cost(2, [0, 1])


def test_threads_that_cannot_be_told_apart_are_not_named(tmp_path):
    """Without context ids, the AUX record of a whole CPU names only the thread that ran last."""
    session, one, other = two_processes(Setup("system"))
    session.run(other, 1)
    session.run(one, 1)
    session.report(one, 1, session.frame(1, session.unreported.pop(1)))
    assert [(s["tid"], s["kind"], s["gap"]) for s in lines(*session.write(tmp_path))] == [(-1, "gap", "no image")]


def test_records_without_times_keep_their_order(tmp_path):
    session = Session(Setup("thread-old"))
    session.container = container.Container(0, with_cpu=False, with_time=False)
    for name in "abc":
        session.run(session.start(100, session.program(f"/bin/{name}")), 1)
    assert_true_to(session, tmp_path)


@pytest.mark.parametrize("mode", ["--itrace=bi5i", "--dump", "--format=folded", "--format=pprof", "--format=html"])
def test_each_allocation_can_fail(mode, tmp_path):
    session = Session(Setup("sink" if mode == "--dump" else "thread", clock="kernel", ids="cid", kernel=True, cpus=2))
    one = session.start(100, session.program("/bin/a", functions=2))
    for cpu, thread in enumerate([one, session.start(session.fork(one, 200, True).pid, session.program("/bin/b"))]):
        session.run(thread, cpu, 5)
    if mode == "--dump":
        session.drain(0)
    arguments = session.write(tmp_path)
    (tmp_path / "bin/b").unlink()
    assert allocations(*arguments, mode) > 30


def damaged_slice(tmp_path, damage, flags=0, formatted=True):
    """Decodes three stretches of one thread, each with its own synchronisation, and spoils the middle one."""
    session, one, _ = two_processes(Setup(formatted=formatted))
    parts, marks = [], []
    for _ in range(3):
        parts.append(session.trace(one, 1, 60))
        marks.append(len(session.truth.branches))
    for data, bits in zip(damage(session, *parts), (flags, 0)):
        session.report(one, 1, data, bits)
    done = decode(*session.write(tmp_path), "--json")
    samples = [json.loads(line) for line in done.stdout.splitlines()]
    last = session.truth.branches[marks[1]:]
    assert branches(samples)[-len(last):] == last
    return session.truth.branches[:marks[0]], samples[:-len(last) + 1], done.stderr


@pytest.mark.parametrize("gap, flags, damage", [
    ("truncated", container.TRUNCATED, lambda s, a, b, c: (s.frame(1, a + b)[:-32], s.frame(1, c))),
    ("overflow", 0, lambda s, a, b, c: [s.frame(1, a + packets.OVERFLOW + c)]),
    ("overwritten", 0, lambda s, a, b, c: [s.frame(1, a) + packets.BARRIER + s.frame(1, b[30:] + c)]),
    ("damaged", 0, lambda s, a, b, c: [s.frame(1, a + b"\x00\x07" + b[30:] + c)]),
    ("damaged", 0, lambda s, a, b, c: [s.frame(1, a + b"\x08" * 9 + c)]),
])
def test_lost_trace_is_a_marked_gap(gap, flags, damage, tmp_path):
    first, samples, messages = damaged_slice(tmp_path, damage, flags)
    assert branches(samples)[:len(first)] == first
    assert [s["gap"] for s in samples[-2:] if "gap" in s][:1] == [gap]
    assert not any("gap" in s for s in samples[:-2])
    assert f"the trace has gaps ({gap}: 1)" in messages


@pytest.mark.parametrize("flags", [0, container.OVERWRITE])
def test_overwritten_beginning_is_a_marked_gap(flags, tmp_path):
    _, samples, _ = damaged_slice(tmp_path, lambda s, a, b, c: [b[33:] + c], flags, formatted=False)
    assert [(s["kind"], s["gap"]) for s in samples] == [("tr strt", "overwritten")]


def test_lost_records_cost_only_their_own_part(tmp_path):
    session, one, other = two_processes()
    for thread in one, other, one, other, one:
        session.run(thread, 1)
    del session.records[-5], session.records[-1]
    del session.buffers[200]
    samples = lines(*session.write(tmp_path))
    assert branches(s for s in samples if s["tid"] == 100) == [b for b in session.truth.branches if b.tid == 100]
    assert [(s["kind"], s["gap"]) for s in samples if s["tid"] == 200] == [("gap", "missing data")] * 2


@pytest.mark.parametrize("fault, cause", [("gone", "No such file"), ("rebuilt", "another build"), ("fifo", "format")])
def test_missing_image_is_a_marked_gap(fault, cause, tmp_path):
    session, one, other = two_processes()
    for thread in one, other, one:
        session.run(thread, 0)
    arguments = session.write(tmp_path)
    (tmp_path / "bin/b").unlink()
    if fault == "rebuilt":
        shutil.copy(tmp_path / "bin/a", tmp_path / "bin/b")
    if fault == "fifo":
        os.mkfifo(tmp_path / "bin/b")
    samples = lines(*arguments)
    assert branches(s for s in samples if s["tid"] == 100) == [b for b in session.truth.branches if b.tid == 100]
    assert [(s["kind"], s["gap"], s["toFile"]) for s in samples if s["tid"] == 200] == [("gap", "no image", "/bin/b")]
    assert re.search(f"no image of /bin/b: .*{cause}", decode(*arguments).stderr)


def test_images_come_from_links_and_from_perfs_cache(tmp_path):
    session, one, other = two_processes()
    session.run(one, 0)
    session.run(other, 0)
    arguments = session.write(tmp_path)
    (tmp_path / "bin/a").symlink_to((tmp_path / "bin/a").rename(tmp_path / "elsewhere"))
    name = other.program.build_id.hex()
    os.renames(tmp_path / "bin/b", tmp_path / ".debug/.build-id" / name[:2] / name[2:] / "elf")
    assert branches(lines(*arguments, env={**os.environ, "HOME": str(tmp_path)})) == session.truth.branches


@pytest.mark.parametrize("release, base, found", [(os.uname().release, 1 << 40, True), ("2.6.0", 1 << 40, False),
                                                  (os.uname().release, 1 << 30, False)])
def test_vdso_is_this_hosts_if_the_kernel_is(release, base, found, tmp_path):
    """An interrupt comes after the first word of its ELF header, which is no branch."""
    session, one, _ = two_processes()
    session.container.release, session.container.machine = release, os.uname().machine
    session.add(container.MMAP, struct.pack("<iiQQQ", 100, 100, base, 4096, 0) + container.text("[vdso]"), one)
    encoder = packets.Encoder("")
    encoder.put(packets.SYNC + packets.TRACE_ON)
    encoder.context(base, 100)
    encoder.exception(packets.IRQ, base + 4)
    session.report(one, 0, session.frame(0, encoder.take()))
    first = lines(*session.write(tmp_path))[0]
    assert (first["kind"], int(first["to"], 16)) == ("tr strt" if found else "gap", base)


def test_libraries_that_take_turns_at_one_address(tmp_path):
    session, one, _ = two_processes()
    programs = [session.program(f"/lib/l{size}.so", functions=size) for size in (3, 4, 300, 5)]
    for _ in range(60):
        one.program, one.index, one.callers = session.rng.choice(programs), 0, []
        session.map(one)
        session.run(one, session.rng.randrange(4))
    assert branches(lines(*session.write(tmp_path, rounds=True))) == session.truth.branches


def test_kernel_without_image_leaves_user_code_whole(tmp_path):
    session, one, _ = two_processes(Setup(kernel=True))
    session.run(one, 0, 2000)
    arguments = session.write(tmp_path)[:4]
    expected, entry = [], None
    for branch in session.truth.branches:
        if branch.kind in ("syscall", "hw int"):
            entry = branch.source
        elif branch.source >> 63 == 0 or branch.kind in ("sysret", "iret", "tr end"):
            expected.append(branch._replace(source=entry) if branch.source >> 63 else branch)
    samples = lines(*arguments)
    assert branches(samples) == expected
    assert {s["kind"] for s in samples if s.get("gap") == "no image"} - {"tr end"} == {"sysret", "iret"}
    assert folded(*arguments) == {stack: n for stack, n in session.truth.stacks.items() if "_text" not in stack}
    assert "--vmlinux" in decode(*arguments).stderr


def test_stacks_after_lost_trace_are_unfinished(tmp_path):
    session, one, _ = two_processes()
    assert any(session.trace(one, 0, 1) and len(one.callers) > 1 for _ in range(1000))
    session.truth.stacks.clear()
    session.run(one, 0, 30)
    found = folded(*session.write(tmp_path))
    assert sum(found.values()) == sum(session.truth.stacks.values())
    for stack in found:
        assert stack.startswith("a;[unfinished];")
        assert any(true.endswith(stack.removeprefix("a;[unfinished]")) for true in session.truth.stacks)


def test_damaged_file_gets_its_offset_after_what_is_sound(tmp_path):
    session, one, other = two_processes(Setup(piped=True))
    session.run(one, 0)
    session.run(other, 0)
    arguments = session.write(tmp_path)
    data = session.contents()
    last = data.rindex(struct.pack("<IHH", container.AUXTRACE, 0, 48))
    for broken in (data[:-9], data[:last + 6] + b"\0\0" + data[last + 8:],
                   data[:last + 8] + struct.pack("<Q", 1 << 62) + data[last + 16:]):
        (tmp_path / "perf.data").write_bytes(broken)
        done = decode(*arguments, status=1)
        assert f"perf.data: damaged at offset {last}: " in done.stderr
        assert done.stdout.count(" 100/100 ") == sum(b.tid == 100 for b in session.truth.branches)


def test_standard_input(tmp_path):
    session = random_schedule(Setup("cpu", piped=True), 1)
    arguments = session.write(tmp_path, rounds=True)
    with subprocess.Popen(["cat", arguments[1]], stdout=subprocess.PIPE) as feeder:
        assert branches(lines("-i", "-", *arguments[2:], stdin=feeder.stdout)) == session.truth.branches


@pytest.mark.parametrize("idr, arm_atoms, thumb_atoms", [(0x411cf312, "84 84 86", "84 86"),
                                                         (0x410cf250, "88 88 84 c0", "8c 88 c0")],
                         ids=["ptm", "etmv3"])
def test_older_units_follow_arm_and_thumb_code(idr, arm_atoms, thumb_atoms, tmp_path):
    """Two processes have loops at one address: nop, bne in Arm code, and nop.w, nop, bne in Thumb."""
    session = Session(Setup(cpus=1))
    session.units = [(container.V3, [0, 0x10, 0, idr])]
    loops = (100, "00f020e3 fdffff1a", 0, arm_atoms), (200, "aff30080 00bf fbd1", 1, thumb_atoms)
    for pid, code, thumb, atoms in loops:
        thread = session.start(pid, session.program(f"/bin/p{pid}", 0x8000))
        address, flags = struct.pack("<I", 0x8000 | thumb), b"\x21"
        sync = bytes(5) + b"\x80\x08" + (address + flags if idr >> 8 & 15 == 3 else flags + address)
        session.report(thread, 0, session.frame(0, sync + bytes.fromhex(atoms)))
        thread.program.text = bytes.fromhex(code) + bytes(8)
    arguments = session.write(tmp_path)
    assert [b[:1] + b[2:] for b in branches(lines(*arguments))] == [
        (100, "tr strt", 0, 0x8000), (100, "jcc", 0x8004, 0x8000), (100, "jcc", 0x8004, 0x8000),
        (100, "tr end", 0x8004, 0), (200, "tr strt", 0, 0x8000), (200, "jcc", 0x8006, 0x8000),
        (200, "tr end", 0x8006, 0)]
    assert [s["ip"] for s in lines(*arguments, "--itrace=i1i") if s["tid"] == 200] == ["0x8000", "0x8004", "0x8006"] * 2
    assert len(re.findall(r"\tI_?SYNC", decode(*arguments, "--dump").stdout)) == 2


def test_names_stay_text(tmp_path):
    session = Session(Setup())
    program = session.program('/bin/"\x1b[2J\udcff')
    program.symbols[0] = ("_ZN3app4mainEv", *program.symbols[0][1:])
    session.run(session.start(100, program), 1)
    arguments = session.write(tmp_path)
    first = lines(*arguments)[0]
    assert (first["comm"], first["toSymbol"], first["toOffset"]) == ('"\x1b[2J\ufffdff', "app::main", 0)
    assert decode(*arguments).stdout.splitlines()[0].split() == [
        '"\\x1b[2J\\xff', "100/100", "[001]", f"{first['timeNs'] / 1e9:.9f}:", "tr", "strt", "0", "=>", "401000",
        "app::main+0x0", '(/bin/"\\x1b[2J\\xff)']


def test_other_outputs(tmp_path):
    session = random_schedule(Setup(), 2)
    arguments = session.write(tmp_path)
    total = len(session.truth.instructions)
    decode(*arguments, "-o", tmp_path / "out.pprof")
    top = subprocess.check_output(["go", "tool", "pprof", "-top", tmp_path / "out.pprof"], text=True)
    assert "Type: instructions" in top and f"of {total} total" in top
    assert f'"totals":[{total},' in decode(*arguments, "--format", "html").stdout
    assert re.search(r"% +alpha +_start", decode(*arguments, "--format", "summary").stdout)
    assert branches(lines(*arguments, "--itrace=c")) == [
        b for b in session.truth.branches if b.kind in ("call", "tr strt", "tr end")]
    starts = [p for p in lines(*arguments, "--dump") if p["packet"].startswith("I_TRACE_ON")]
    assert [(p["tid"], p["cpu"]) for p in starts] == [b[:2] for b in session.truth.branches if b.kind == "tr strt"]


def test_long_file_shows_progress_on_a_terminal(tmp_path):
    """The output is read slowly until the line has come."""
    session, one, _ = two_processes(Setup(formatted=False))
    session.report(one, 0, session.trace(one, 0, 500) * 2000)
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    with open(ours, "rb", buffering=0) as terminal, subprocess.Popen(
            [PERFCTL, "decode", *session.write(tmp_path)], stdout=subprocess.PIPE, stderr=theirs) as process:
        shown = wait_for(lambda: process.stdout.read(1 << 15) and terminal.read(100), "progress")
        process.kill()
    os.close(theirs)
    assert re.match(rb"\r\x1b\[KDecoding: \d+% of ", shown)


@pytest.mark.parametrize("arguments, status, message", [
    (["--itrace=i10us"], 2, "in instructions"), (["--itrace=i0i"], 2, "period"), (["--itrace=x"], 2, "no letter 'x'"),
    (["--dump", "--format=html"], 2, "choose one"), (["--format=svg"], 2, "no format"),
    (["-i", "absent"], 1, "cannot open absent"), (["-i", "bin/a"], 1, "not a perf.data file"),
    (["-i", "plain"], 1, "no CoreSight trace"), (["--symfs", "absent"], 1, "cannot use absent"),
    (["--vmlinux", "absent"], 1, "cannot read absent"), (["-o", "./perf.data"], 1, "it is the input"),
    (["-o", "/dev/full"], 1, "No space left"),
])
def test_mistakes_are_named(arguments, status, message, tmp_path):
    session, one, _ = two_processes()
    session.run(one, 0)
    session.write(tmp_path)
    (tmp_path / "plain").write_bytes(session.container.file([item for _, item in session.records], b""))
    assert message in decode(*arguments, status=status, cwd=tmp_path).stderr
