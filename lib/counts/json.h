/* A snapshot as JSON. Written by hand: a tree of objects would cost ten times the rest of a read. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/counts/snapshot.h"

#define COUNTS_JSON_EVENT_IDL                                                                                \
    "type Event (\n"                                                                                         \
    "  name: string, unit: string,\n"                                                                        \
    "  status: (counting, multiplexed, starved, paused, unsupported), reason: ?string,\n"                    \
    "  scale: ?float, coverage: ?float, idle: ?int, host: ?int\n"                                            \
    ")\n"

#define COUNTS_JSON_ROW_IDL                                                                                  \
    "path: string, id: int, formerId: ?int,\n"                                                               \
    "  self: [string]int, total: [string]int, departed: ?[string]int, coverage: ?[string]float"

/* Some of a snapshot's events, with their keys made ready. */
struct counts_json {
    const struct snapshot *snapshot;
    uint64_t chosen; /* a bit for each event */
    struct buffer keys;
    size_t n_columns, values_size;
    bool any_coverage;
    struct {
        size_t key_at, key_size;
        unsigned index, coverage_index;
    } columns[SNAPSHOT_EVENTS_MAX];
};

/* `json` is zeroed, or was in use before. The snapshot must outlive its use. */
int counts_json_init(struct counts_json *json, const struct snapshot *snapshot, uint64_t chosen);
void counts_json_release(struct counts_json *json);

/* The array of the chosen events. */
void counts_json_add_events(const struct counts_json *json, struct buffer *out);

/* A row's object, left open for further members. */
void counts_json_add_row(const struct counts_json *json, const struct snapshot_row *row, struct buffer *out);

/* No row is longer. */
size_t counts_json_row_bound(const struct counts_json *json, const struct snapshot_row *row);
