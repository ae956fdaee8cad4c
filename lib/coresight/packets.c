#include "lib/coresight/packets.h"

#include "lib/coresight/opencsd.h"
#include "lib/coresight/source.h"

struct lister {
    const struct recording *recording;
    const struct packet_hooks *hooks;
    const struct fragment *fragment;
    struct opencsd *decoder; /* the fragment's */
    bool skipping;
    struct source source;
    struct opencsd decoders[]; /* one for each unit */
};

static void lister_free(struct lister *lister)
{
    for (size_t i = 0; i < lister->recording->info.n_units; i++)
        opencsd_close(&lister->decoders[i]);
    free(lister);
}
DEFINE_CLEANUP(struct lister *, lister_free)

static void take_packet(const void *context, ocsd_datapath_op_t operation, ocsd_trc_index_t index,
                        const void *packet, uint32_t size, const uint8_t *bytes)
{
    struct lister *lister = (struct lister *)context;
    char text[512];
    if (operation != OCSD_OP_DATA ||
        ocsd_pkt_str(lister->decoder->protocol, packet, text, sizeof text) != OCSD_OK)
        return;
    /* Bytes before a synchronisation come eight at a time, and get one line. */
    bool skipping = strstr(text, "NOT_SYNC") || strstr(text, "NOTSYNC");
    if (!skipping || !lister->skipping)
        lister->hooks->packet(lister->hooks->context, lister->fragment, index, text);
    lister->skipping = skipping;
}

static void report_gap(const struct lister *lister, enum gap gap)
{
    if (gap)
        lister->hooks->gap(lister->hooks->context, lister->fragment, gap);
}

static void report_damage(void *lister)
{
    report_gap(lister, GAP_DAMAGED);
}

static int list_fragment(struct lister *lister, const struct fragment *fragment, struct reason *reason)
{
    const struct packet_hooks *hooks = lister->hooks;
    struct opencsd *decoder = lister->decoder = &lister->decoders[fragment->unit - lister->recording->units];
    struct opencsd_hooks own = {.packet = take_packet, .damaged = report_damage, .context = lister};
    int r = decoder->tree ? 0 : opencsd_open(decoder, fragment->unit->registers, &own, reason);
    if (r < 0)
        return r;

    hooks->fragment(hooks->context, fragment);
    lister->fragment = fragment;
    lister->skipping = false;
    decoder->index = 0;
    report_gap(lister, fragment->before);
    source_start(&lister->source, lister->recording, fragment);
    for (struct chunk chunk; r >= 0 && (r = source_read(&lister->source, &chunk, reason)) > 0;) {
        if (chunk.gap)
            opencsd_finish(decoder);
        report_gap(lister, chunk.gap);
        opencsd_feed(decoder, chunk.bytes, chunk.size);
        r = hooks->progress(hooks->context, lister->source.bytes_read, lister->recording->trace_size);
    }
    opencsd_finish(decoder);
    report_gap(lister, fragment->after);
    return r;
}

int packets_list(const struct recording *recording, const struct packet_hooks *hooks, struct reason *reason)
{
    AUTO(fragments_freep) struct fragments *fragments = fragments_new(recording);
    AUTO(lister_freep)
    struct lister *lister =
        fragments ? calloc(1, sizeof *lister + recording->info.n_units * sizeof *lister->decoders) : NULL;
    if (!lister)
        return -ENOMEM;
    lister->recording = recording;
    lister->hooks = hooks;
    for (;;) {
        AUTO(freep) struct fragment *fragment = NULL;
        int r = fragments_next(fragments, &fragment, reason);
        if (r <= 0 || (r = list_fragment(lister, fragment, reason)) < 0)
            return r;
    }
}
