/* libopencsd, set up for one trace unit and fed with that unit's bytes. */
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

#include "lib/base/reason.h"
#include "lib/perfdata/cs_etm.h"

/* Without `element`, packets are only parsed. */
struct opencsd_hooks {
    FnTraceElemIn element;
    Fn_MemAcc_CB read_code;
    FnDefPktDataMon packet;         /* may be NULL if there is `element` */
    void (*damaged)(void *context); /* the library gave up, and now looks for the next synchronisation */
    void *context;
};

/* Zeroed is closed. */
struct opencsd {
    dcd_tree_handle_t tree;
    ocsd_trace_protocol_t protocol;
    struct opencsd_hooks hooks;
    uint64_t index; /* of the next byte in the fragment */
};

int opencsd_open(struct opencsd *decoder, const struct cs_etm_unit *unit, const struct opencsd_hooks *hooks,
                 struct reason *reason);
void opencsd_close(struct opencsd *decoder);

void opencsd_feed(struct opencsd *decoder, const uint8_t *bytes, size_t size);

/* Hands out what the library still holds. The next bytes start afresh. */
void opencsd_finish(struct opencsd *decoder);

/* Call when the same addresses begin to mean other code. */
int opencsd_forget_code(struct opencsd *decoder);
