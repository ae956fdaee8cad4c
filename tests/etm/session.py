"""A recording session: what the kernel and perf would write for a schedule."""

import random
import struct
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from etm import container, packets
from etm.container import record, text
from etm.machine import Slice, Thread, Truth
from etm.program import TEXT_OFFSET, Program

TIME_ZERO, NS_PER_TICK = 5_000_000_000, 40

# thread-old: a buffer per thread, no CPU in AUX records. thread: with the CPU. cpu: a buffer per CPU, and an AUX
# record per slice. system: AUX records that span many slices. sink: those, with all CPUs in one buffer.
LAYOUTS = ("thread-old", "thread", "cpu", "system", "sink")
# counter: timestamps that cannot be turned into the kernel's time.
CLOCKS = ("none", "counter", "kernel")


@dataclass(frozen=True)
class Setup:
    layout: str = "thread"
    formatted: bool = True
    clock: str = "none"
    version: int = 1
    ete: bool = False
    ids: str = ""  # "", "cid" or "vmid"
    piped: bool = False
    kernel: bool = False
    cpus: int = 4

    @property
    def sliced(self) -> bool:
        return self.layout not in ("system", "sink")

    @property
    def per_thread(self) -> bool:
        return self.layout.startswith("thread")

    def is_possible(self) -> bool:
        return not (self.layout == "sink" and not self.formatted
                    or self.version == 0 and self.clock == "kernel"
                    or self.version == 2 and self.layout == "thread-old")


class Session:
    def __init__(self, setup: Setup, seed: int = 0):
        self.setup, self.rng, self.truth, self.ticks = setup, random.Random(seed), Truth(), 1000
        config = (setup.clock != "none") << 28 | {"": 0, "cid": 1 << 14, "vmid": 1 << 15}[setup.ids]
        self.container = container.Container(config, setup.layout != "thread-old")
        self.programs: list[Program] = []
        self.records: list[tuple[int, bytes]] = []  # with the buffer that they went through
        self.buffers: dict[int, bytearray] = defaultdict(bytearray)
        self.unreported: dict[int, bytes] = defaultdict(bytes)  # by CPU
        self.announced: set[int] = set()
        self.trace_ids = [0x10 + 2 * cpu for cpu in range(setup.cpus)]
        if setup.version == 2:
            self.trace_ids.reverse()
        self.units = self._units()
        self.kernel = self._load_kernel() if setup.kernel else None

    def _load_kernel(self) -> Program:
        kernel = self.program("/vmlinux", 0xffff800008000000, functions=3, kernel=True)
        kernel.loaded_at += 0x12340000
        body = struct.pack("<iiQQQ", -1, 0, kernel.loaded_at, 4 * len(kernel.code), kernel.loaded_at)
        self.add(container.MMAP, body + text("[kernel.kallsyms]_text"), Thread(-1, 0, "", kernel), misc=1)
        return kernel

    def program(self, path: str, base: int = 0x401000, functions: int = 8, block: int = 3, kernel: bool = False,
                syscalls: bool = True) -> Program:
        self.programs.append(Program(self.rng, path, base, functions, block, kernel, syscalls))
        return self.programs[-1]

    def now_ns(self) -> int:
        self.ticks += 1
        return TIME_ZERO + NS_PER_TICK * self.ticks

    def timestamp(self) -> bytes:
        self.ticks += 1
        return packets.timestamp(self.ticks) if self.setup.clock != "none" else b""

    def _buffer(self, thread: Thread, cpu: int) -> int:
        return thread.tid if self.setup.per_thread else cpu

    def add(self, kind: int, body: bytes, thread: Thread, cpu: int = 0, misc: int = 2) -> None:
        trailer = self.container.sample_id(thread.pid, thread.tid, self.now_ns(), cpu)
        self.records.append((self._buffer(thread, cpu), record(kind, body + trailer, misc)))

    def name(self, thread: Thread, cpu: int = 0) -> None:
        self.add(container.COMM, struct.pack("<ii", thread.pid, thread.tid) + text(thread.comm), thread, cpu)

    def map(self, thread: Thread, cpu: int = 0) -> None:
        program = thread.program
        body = struct.pack("<iiQQQ24xII", thread.pid, thread.tid, program.base,
                           (4 * len(program.code) + 0xfff) & ~0xfff, TEXT_OFFSET, 5, 2)
        self.add(container.MMAP2, body + text(program.path), thread, cpu)

    def start(self, pid: int, program: Program, cpu: int = 0, mapped: bool = True) -> Thread:
        thread = Thread(pid, pid, Path(program.path).name, program)
        self.name(thread, cpu)
        if mapped:
            self.map(thread, cpu)
        return thread

    def fork(self, parent: Thread, tid: int, process: bool, cpu: int = 0) -> Thread:
        child = Thread(tid if process else parent.pid, tid, parent.comm, parent.program)
        self.add(container.FORK, struct.pack("<iiiiQ", child.pid, parent.pid, tid, parent.tid, 0), parent, cpu)
        return child

    def exit(self, thread: Thread, cpu: int = 0) -> None:
        self.add(container.EXIT, struct.pack("<iiiiQ", thread.pid, 1, thread.tid, 1, 0), thread, cpu)

    def execute(self, thread: Thread, cpu: int, length: int, plain: bool = False) -> tuple[bytes, bytes]:
        """A `plain` slice has no timestamps within, so it can be used again, and only its branches are noted."""
        stay = Slice(self.rng, self.truth, thread, cpu, self.kernel, packets.Encoder(self.setup.ids), self.setup.ete)
        return stay.run(length, bytes if plain else self.timestamp, not plain)

    def frame(self, cpu: int, trace: bytes) -> bytes:
        return packets.frames([(self.trace_ids[cpu], trace)]) if self.setup.formatted else trace

    def report(self, thread: Thread, cpu: int, data: bytes, flags: int = 0) -> None:
        buffer = self.buffers[self._buffer(thread, cpu)]
        offset = len(buffer) + (len(data) if flags & container.OVERWRITE else 0)
        flags |= 0 if self.setup.formatted else container.UNFORMATTED
        self.add(container.AUX, struct.pack("<QQQ", offset, len(data), flags), thread, cpu)
        buffer += data

    def trace(self, thread: Thread, cpu: int, length: int) -> bytes:
        """Runs a slice, and leaves it to the caller to report."""
        if self.setup.version == 2 and cpu not in self.announced:
            self.announced.add(cpu)
            self.add(container.HARDWARE_ID, struct.pack("<Q", self.trace_ids[cpu]), thread, cpu)
        if self.setup.sliced or cpu not in self.unreported:
            self.add(container.ITRACE_START, struct.pack("<ii", thread.pid, thread.tid), thread, cpu)
        if not self.setup.per_thread:
            self.add(container.SWITCH, bytes(8), thread, cpu)
        first = self.timestamp()
        head, body = self.execute(thread, cpu, length)
        return head + first + body + self.timestamp()

    def run(self, thread: Thread, cpu: int, length: int = 10) -> None:
        trace = self.trace(thread, cpu, length)
        if self.setup.sliced:
            self.report(thread, cpu, self.frame(cpu, trace))
        else:
            self.unreported[cpu] += trace

    def drain(self, cpu: int) -> None:
        """Ends a long fragment. Its AUX record names the recorder, which happens to run."""
        recorder = Thread(7, 7, "perf", self.programs[0])
        if self.setup.layout == "sink":
            streams = {self.trace_ids[owner]: trace for owner, trace in self.unreported.items()}
            self.report(recorder, cpu, packets.frames(packets.interleave(self.rng, streams)))
            self.unreported.clear()
        else:
            self.report(recorder, cpu, self.frame(cpu, self.unreported.pop(cpu, b"")))

    def _units(self) -> list[tuple[int, list[int]]]:
        setup = self.setup
        config = (setup.clock != "none") << 11 | {"": 0, "cid": 0x40, "vmid": 0x8080}[setup.ids]
        return [(container.ETE if setup.ete else container.V4,
                 [config, 0x10 + 2 * cpu, 0x28000ea1, 0x4100fff0 if setup.ete else 0x4100f422, 0x20001088, 0, 0x8c]
                 + [0x47705a13] * setup.ete + [1] * (setup.clock == "kernel")) for cpu in range(setup.cpus)]

    def _preamble(self) -> list[bytes]:
        clock = record(container.TIME_CONV, struct.pack("<5Q2B6x", 4, NS_PER_TICK << 4, TIME_ZERO, 0, 0, 1, 0))
        return [clock] * (self.setup.clock == "kernel") + [container.metadata(self.setup.version, self.units)]

    def contents(self, rounds: bool = False) -> bytes:
        """With `rounds`, buffers are emptied in turn, so records are out of order and trace is cut anywhere."""
        pending, records = self.records, self._preamble()
        while pending:
            size = self.rng.randint(1, 30) if rounds else len(pending)
            turn, pending = pending[:size], pending[size:]
            records += [item for _, item in (sorted(turn, key=lambda pair: -pair[0]) if rounds else turn)]
        for index, (key, data) in enumerate(self.buffers.items()):
            owner = (index, key, -1) if self.setup.per_thread else (key, -1, key)
            cuts = sorted({0, len(data), *(self.rng.randint(0, len(data)) for _ in range(3 * rounds))})
            for start, end in zip(cuts, cuts[1:]):
                place = self.rng.randint(2, len(records)) if rounds else len(records)
                records.insert(place, container.auxtrace(bytes(data[start:end]), start, *owner))
        ids = b"".join(container.build_id(p.path, p.build_id) for p in self.programs if not p.kernel)
        return (self.container.piped if self.setup.piped else self.container.file)(records, ids)

    def write(self, folder: Path, rounds: bool = False) -> list[str]:
        """Returns the options that decode it."""
        for program in self.programs:
            program.write(folder)
        (folder / "perf.data").write_bytes(self.contents(rounds))
        kernel = ["--vmlinux", str(folder / "vmlinux")] if self.kernel else []
        return ["-i", str(folder / "perf.data"), "--symfs", str(folder), *kernel]


def random_schedule(setup: Setup, seed: int, slices: int = 40) -> Session:
    """Threads fork, exec, migrate and exit. All programs load at one address, and one CPU stays idle."""
    if not setup.sliced and not setup.ids:
        setup = replace(setup, ids="cid")
    session = Session(setup, seed)
    rng, programs = session.rng, [session.program(f"/bin/{name}") for name in ("alpha", "beta", "gamma")]
    # Within a long fragment, only the kernel's time can tell what ran before an exec or a tid's reuse.
    may_change = setup.sliced or setup.clock == "kernel"
    threads, fresh, freed = [session.start(100, programs[0])], iter(range(101, 10000)), list[int]()
    for _ in range(slices):
        thread, cpu, action = rng.choice(threads), rng.randrange(1, setup.cpus), rng.random()
        alone = sum(other.pid == thread.pid for other in threads) == 1
        if action < 0.15:
            threads.append(session.fork(thread, next(fresh), rng.random() < 0.5, cpu))
        elif action < 0.3:
            child = session.fork(thread, freed.pop() if freed and may_change else next(fresh), True, cpu)
            threads.append(session.start(child.pid, rng.choice(programs), cpu))
        elif action < 0.4 and len(threads) > 1:
            session.exit(thread, cpu)
            threads.remove(thread)
            freed += [thread.tid] * alone
        elif action < 0.45 and may_change and alone and thread.pid == thread.tid:
            threads[threads.index(thread)] = session.start(thread.pid, rng.choice(programs), cpu)
        session.run(rng.choice(threads), cpu, rng.choice([1, 5, 20, 60]))
        if not setup.sliced and rng.random() < 0.1:
            session.drain(cpu)
    for cpu in list(session.unreported):
        session.drain(cpu)
    return session
