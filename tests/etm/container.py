"""perf.data, as a file and as a pipe."""

import struct
from collections.abc import Sequence

MMAP, COMM, EXIT, FORK, MMAP2, AUX, ITRACE_START, SWITCH, HARDWARE_ID = 1, 3, 4, 7, 10, 11, 12, 15, 21
ATTR, BUILD_ID, AUXTRACE_INFO, AUXTRACE, TIME_CONV = 64, 67, 70, 71, 79
TRUNCATED, OVERWRITE, UNFORMATTED = 0x1, 0x2, 0x100
PMU, EVENT_ID = 8, 1
V3, V4, ETE = (0x0101010101010101 * digit for digit in (0x30, 0x40, 0x50))


def text(value: str) -> bytes:
    data = value.encode(errors="surrogateescape")
    return data + bytes(8 - len(data) % 8)


def string(value: str) -> bytes:
    return struct.pack("<I", len(text(value))) + text(value)


def record(kind: int, body: bytes, misc: int = 0) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def metadata(version: int, units: Sequence[tuple[int, Sequence[int]]]) -> bytes:
    """Each CPU's unit is a magic number and registers."""
    words = [3, version, PMU << 32 | len(units), 0]
    for cpu, (magic, registers) in enumerate(units):
        words += [magic, cpu] + [len(registers)] * (version > 0) + list(registers)
    return record(AUXTRACE_INFO, struct.pack(f"<{len(words)}Q", *words))


def auxtrace(data: bytes, offset: int, index: int, tid: int, cpu: int) -> bytes:
    data += bytes(-len(data) % 8)
    return record(AUXTRACE, struct.pack("<QQQIiiI", len(data), offset, 0, index, tid, cpu, 0)) + data


def build_id(path: str, value: bytes) -> bytes:
    return record(BUILD_ID, struct.pack("<i24s", -1, value) + text(path), 2)


class Container:
    def __init__(self, config: int, with_cpu: bool, with_time: bool = True):
        self.with_cpu, self.with_time = with_cpu, with_time
        self.release, self.machine = "6.1.0-board", "aarch64"
        sample_type = 1 | 2 | 4 * with_time | 128 * with_cpu | 1 << 16
        self.attr = struct.pack("<IIQQQQQ", PMU, 128, config, 1, sample_type, 0, 1 << 18).ljust(128, b"\0")

    def sample_id(self, pid: int, tid: int, time: int, cpu: int) -> bytes:
        return (struct.pack("<ii", pid, tid) + struct.pack("<Q", time) * self.with_time
                + struct.pack("<Q", cpu) * self.with_cpu + struct.pack("<Q", EVENT_ID))

    def piped(self, records: Sequence[bytes], build_ids: bytes) -> bytes:
        attr = record(ATTR, self.attr + struct.pack("<Q", EVENT_ID))
        return b"".join([b"PERFILE2", struct.pack("<Q", 16), attr, build_ids, *records])

    def file(self, records: Sequence[bytes], build_ids: bytes) -> bytes:
        start = end = 104 + 8 + len(self.attr) + 16
        index = []
        for item in records:
            if item[0] == AUXTRACE:
                index.append(struct.pack("<QQ", end, 48))
            end += len(item)
        features = {2: build_ids, 4: string(self.release), 6: string(self.machine),
                    18: struct.pack("<Q", len(index)) + b"".join(index)}
        table, at = b"", end + 16 * len(features)
        for contents in features.values():
            table += struct.pack("<QQ", at, len(contents))
            at += len(contents)
        header = struct.pack("<8s9Q24x", b"PERFILE2", 104, len(self.attr) + 16, 112, len(self.attr) + 16, start,
                             end - start, 0, 0, sum(1 << bit for bit in features))
        return b"".join([header, struct.pack("<Q", EVENT_ID), self.attr, struct.pack("<QQ", 104, 8), *records, table,
                         *features.values()])
