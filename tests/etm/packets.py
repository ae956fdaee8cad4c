"""ETMv4 and ETE packets, and the 16-byte frames that carry several units' bytes."""

import random
from collections.abc import Iterable

SYNC = bytes(11) + b"\x80" + b"\x01\x01\x00"
TRACE_ON, EXCEPTION_RETURN, OVERFLOW = b"\x04", b"\x07", b"\x00\x05"
BARRIER = b"\xff\xff\xff\x7f" * 4
SYSCALL, IRQ = 2, 14


def timestamp(value: int) -> bytes:
    return b"\x02" + bytes(0x80 | value >> 7 * i & 0x7f for i in range(8)) + bytes([value >> 56])


def _long(address: int) -> bytes:
    return bytes([address >> 2 & 0x7f, address >> 9 & 0x7f]) + (address >> 16).to_bytes(6, "little")


class Encoder:
    """Packs atoms, and shortens addresses against the one before. `ids` is "", "cid" or "vmid"."""

    def __init__(self, ids: str):
        self.ids, self.out, self.previous = ids, bytearray(), 0
        self.atoms: list[bool] = []

    def put(self, packet: bytes = b"") -> None:
        if self.atoms:
            bits = sum(taken << i for i, taken in enumerate(self.atoms))
            self.out.append((0xf6, 0xd8, 0xf8)[len(self.atoms) - 1] | bits)
            self.atoms = []
        self.out += packet

    def atom(self, taken: bool) -> None:
        self.atoms.append(taken)
        if len(self.atoms) == 3:
            self.put()

    def address(self, address: int) -> None:
        near = address >> 17 == self.previous >> 17
        self.put(bytes([0x95, 0x80 | address >> 2 & 0x7f, address >> 9 & 0xff]) if near else b"\x9d" + _long(address))
        self.previous = address

    def context(self, address: int, tid: int, kernel: bool = False) -> None:
        level = kernel and (2 if self.ids == "vmid" else 1)
        flags = 0x30 | level | {"": 0, "cid": 0x80, "vmid": 0x40}[self.ids]
        self.put(b"\x85" + _long(address) + bytes([flags]) + (tid.to_bytes(4, "little") if self.ids else b""))
        self.previous = address

    def exception(self, number: int, return_address: int) -> None:
        self.put(bytes([0x06, number << 1 | 1]))
        self.address(return_address)

    def take(self) -> bytes:
        self.put()
        return bytes(self.out)


def frames(runs: Iterable[tuple[int, bytes]]) -> bytes:
    """Formats runs of bytes, each from one trace id. Id 0 pads the last frame."""
    items = [(trace_id, byte) for trace_id, data in runs for byte in data]
    count, out, current, at = len(items), bytearray(), -1, 0
    items += [(0, 0)] * 17
    while at < count:
        flags = 0
        for slot in range(8):
            (owner, byte), (next_owner, next_byte) = items[at:at + 2]
            if owner != current:
                pair, at, current = [owner << 1 | 1, byte], at + (slot < 7), owner
            elif slot < 7 and next_owner != current:
                # An id can only stand at an even place: its flag leaves the byte after it to the old id.
                pair, at, current = [next_owner << 1 | 1, byte], at + 1, next_owner
                flags |= 1 << slot
            else:
                pair, at = [byte & 0xfe, next_byte], at + 1 + (slot < 7)
                flags |= (byte & 1) << slot
            out += bytes(pair if slot < 7 else [pair[0], flags])
    return bytes(out)


def interleave(rng: random.Random, streams: dict[int, bytes]) -> list[tuple[int, bytes]]:
    """Cuts the units' bytes into runs, and mixes them as a funnel does."""
    runs, left = [], {trace_id: data for trace_id, data in streams.items() if data}
    while left:
        trace_id, size = rng.choice(list(left)), rng.randint(1, 40)
        runs.append((trace_id, left[trace_id][:size]))
        left[trace_id] = left[trace_id][size:]
        if not left[trace_id]:
            del left[trace_id]
    return runs
