"""Runs threads an instruction at a time, and writes down both their trace and the truth."""

import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from etm import packets
from etm.program import Program

KINDS = {"b.cond": "jcc", "b": "jmp", "br": "jmp", "bl": "call", "blr": "call", "ret": "return"}


class Branch(NamedTuple):
    tid: int
    cpu: int
    kind: str
    source: int
    target: int


@dataclass
class Thread:
    pid: int
    tid: int
    comm: str
    program: Program
    index: int = 0
    callers: list[tuple[Program, int, str]] = field(default_factory=list)  # where to go on, and the frame


@dataclass
class Truth:
    branches: list[Branch] = field(default_factory=list)
    instructions: list[tuple[int, int]] = field(default_factory=list)  # tid and address
    stacks: Counter[str] = field(default_factory=Counter)


class Slice:
    """A thread's stay on a CPU. Without a `kernel`, tracing is off during system calls."""

    def __init__(self, rng: random.Random, truth: Truth, thread: Thread, cpu: int, kernel: Program | None,
                 encoder: packets.Encoder, ete: bool):
        self.rng, self.truth, self.thread, self.cpu, self.kernel = rng, truth, thread, cpu, kernel
        self.encoder, self.ete = encoder, ete
        self.kind, self.source = "tr strt", 0  # of the branch that the next instruction completes

    def _here(self) -> int:
        return self.thread.program.address(self.thread.index)

    def _context(self) -> None:
        self.encoder.context(self._here(), self.thread.tid, self.thread.program.kernel)

    def _note(self, kind: str, target: int) -> None:
        self.truth.branches.append(Branch(self.thread.tid, self.cpu, kind, self.source, target))

    def _exception(self, kind: str, number: int, function: str) -> None:
        thread = self.thread
        self.encoder.exception(number, self._here())
        if self.kernel:
            thread.callers.append((thread.program, thread.index, function))
            thread.program, thread.index, self.kind = self.kernel, 0, kind
        else:
            self._note("tr end", 0)
            self.kind, self.source = "tr strt", 0
            self.encoder.put(packets.TRACE_ON)
        self._context()

    def _return_from_exception(self) -> None:
        thread = self.thread
        thread.program, thread.index, _ = thread.callers.pop()
        self.kind = "sysret" if thread.program.code[thread.index - 1].operation == "svc" else "iret"
        self._context()
        self.encoder.put(b"" if self.ete else packets.EXCEPTION_RETURN)

    def _branch(self, operation: str, target: int, function: str) -> None:
        thread = self.thread
        taken = operation != "b.cond" or self.rng.random() < 0.5
        self.encoder.atom(taken)
        if operation == "eret":
            self._return_from_exception()
        elif taken:
            if operation in ("bl", "blr"):
                thread.callers.append((thread.program, thread.index, function))
            thread.index = thread.callers.pop()[1] if operation == "ret" else target
            self.kind = KINDS[operation]
            if operation in ("br", "blr", "ret"):
                self.encoder.address(self._here())

    def _step(self, detailed: bool) -> bool:
        """Runs one instruction, and tells whether the trace could end after it."""
        thread, address = self.thread, self._here()
        instruction = thread.program.code[thread.index]
        if self.kind:
            self._note(self.kind, address)
        if detailed:
            self.truth.instructions.append((thread.tid, address))
            self.truth.stacks[";".join([thread.comm, *(c[2] for c in thread.callers), instruction.function])] += 1
        self.kind, self.source = "", address
        thread.index += 1
        if instruction.operation == "svc":
            self._exception("syscall", packets.SYSCALL, instruction.function)
            return False
        if instruction.operation != "nop":
            self._branch(instruction.operation, instruction.target, instruction.function)
        if self.kernel and not thread.program.kernel and instruction.operation != "eret" and self.rng.random() < 0.01:
            self._exception("hw int", packets.IRQ, thread.program.code[thread.index].function)
        return instruction.operation != "nop" and not thread.program.kernel

    def run(self, length: int, clock: Callable[[], bytes], detailed: bool = True) -> tuple[bytes, bytes]:
        """Runs for `length` branches or a few more. Returns the packets up to the first address, and the rest."""
        self.encoder.put(packets.SYNC + packets.TRACE_ON)
        self._context()
        head = len(self.encoder.take())
        goal = len(self.truth.branches) + length
        while not (boundary := self._step(detailed)) or len(self.truth.branches) < goal:
            if boundary and self.rng.random() < 0.05 and (stamp := clock()):
                self.encoder.put(stamp)
        self._note("tr end", 0)
        trace = self.encoder.take()
        return trace[:head], trace[head:]
