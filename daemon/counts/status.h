/* GetStatus: the daemon's health and its own cost. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/socket/server.h"

#define STATUS_IDL                                                                                           \
    "method GetStatus() -> (\n"                                                                              \
    "  version: string, pid: int, uptimeNs: int, epoch: int, adopted: bool, paused: bool,\n"                 \
    "  mount: string, cgroupVersion: int, cpus: int, staleNs: int,\n"                                        \
    "  cgroups: int, removedCgroups: int, maxCgroups: int, untrackedCgroups: int, lostNotices: int,\n"       \
    "  missedSwitches: int,\n"                                                                               \
    "  cpuNs: int, residentBytes: int, mapBytes: int, connections: int, droppedConnections: int,\n"          \
    "  events: []Event, features: object\n"                                                                  \
    ")\n"

void status_reply(struct daemon *daemon, struct call *call, uint64_t started_ns);
