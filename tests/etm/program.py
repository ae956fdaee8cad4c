"""Random AArch64 programs, as ELF files and in a form that is easy to run."""

import random
import struct
from dataclasses import dataclass
from pathlib import Path

AARCH64 = 183
TEXT_OFFSET = 0x1000
FIXED = {"nop": 0xd503201f, "blr": 0xd63f0020, "br": 0xd61f0020, "ret": 0xd65f03c0, "svc": 0xd4000001,
         "eret": 0xd69f03e0}


def elf(base: int, text: bytes, symbols: list[tuple[str, int, int]], build_id: bytes) -> bytes:
    """An executable whose entry point is the start of `text`. Symbols are names, addresses and sizes."""
    names, table = b"\0", bytes(24)
    for name, address, size in symbols:
        table += struct.pack("<IBBHQQ", len(names), 0x12, 0, 1, address, size)
        names += name.encode(errors="surrogateescape") + b"\0"
    note = struct.pack("<III4s", 4, len(build_id), 3, b"GNU") + build_id
    titles = b"\0.text\0.symtab\0.strtab\0.note.gnu.build-id\0.shstrtab\0"
    body, sections = b"", bytes(64)
    for title, kind, flags, contents, link, entry in ((1, 1, 6, text, 0, 0), (7, 2, 0, table, 3, 24),
                                                      (15, 3, 0, names, 0, 0), (23, 7, 0, note, 0, 0),
                                                      (42, 3, 0, titles, 0, 0)):
        sections += struct.pack("<IIQQQQIIQQ", title, kind, flags, base if flags else 0, TEXT_OFFSET + len(body),
                                len(contents), link, link and 1, 4, entry)
        body += contents + bytes(-len(contents) % 8)
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 2, AARCH64, 1, base, 64, TEXT_OFFSET + len(body), 0,
                         64, 56, 1, 64, 6, 5)
    segment = struct.pack("<IIQQQQQQ", 1, 5, TEXT_OFFSET, base, base, len(text), len(text), 0x1000)
    return (header + segment).ljust(TEXT_OFFSET, b"\0") + body + sections


@dataclass
class Instruction:
    operation: str
    function: str
    target: int = 0  # an index into the program


class Program:
    """Each function calls later ones. The first loops for ever or, in a kernel, returns from the exception."""

    def __init__(self, rng: random.Random, path: str, base: int, functions: int = 8, block: int = 3,
                 kernel: bool = False, syscalls: bool = True):
        self.path, self.base, self.loaded_at, self.kernel = path, base, base, kernel
        self.build_id = rng.randbytes(20)
        self.code: list[Instruction] = []
        self.symbols: list[tuple[str, int, int]] = []
        starts = []
        for number in range(functions):
            name, start = f"{Path(path).name}_f{number}" if number else "_text" if kernel else "_start", len(self.code)
            starts.append(start)
            choices = ["b.cond"] * 4 + ["b", "br"] + ["svc"] * (syscalls and not kernel)
            calls = ["bl", "bl", "blr"] * (number + 1 < functions)
            for operation in rng.choices(choices + calls, k=rng.randint(1, 7)) + calls[:1]:
                self.code += [Instruction("nop", name) for _ in range(rng.randint(0, 2 * block))]
                callee = rng.randrange(number + 1, functions) if operation in calls else 0
                self.code.append(Instruction(operation, name, callee))
            self.code.append(Instruction("ret" if number else "eret" if kernel else "b", name))
            for index in range(start, len(self.code) - 1):
                if self.code[index].operation in choices:
                    least = max(start, index - 2 * block) if self.code[index].operation == "b.cond" else index + 1
                    self.code[index].target = rng.randrange(least, len(self.code) - bool(calls))
            self.symbols.append((name, base + 4 * start, 4 * (len(self.code) - start)))
        for instruction in self.code:
            if instruction.operation in ("bl", "blr"):
                instruction.target = starts[instruction.target]
        self.text = b"".join(struct.pack("<I", self._encode(index)) for index in range(len(self.code)))

    def address(self, index: int) -> int:
        return self.loaded_at + 4 * index

    def _encode(self, index: int) -> int:
        operation, distance = self.code[index].operation, self.code[index].target - index
        if operation == "b.cond":
            return 0x54000001 | (distance & 0x7ffff) << 5
        return FIXED.get(operation) or (0x94000000 if operation == "bl" else 0x14000000) | distance & 0x3ffffff

    def write(self, symfs: Path) -> Path:
        path = symfs / self.path.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(elf(self.base, self.text, self.symbols, self.build_id))
        return path
