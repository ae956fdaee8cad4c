#include "cli/decode/views.h"

#include <inttypes.h>

#include "cli/decode/printer.h"
#include "lib/base/text.h"
#include "lib/coresight/callstacks.h"
#include "lib/coresight/packets.h"

static int show_progress(void *context, uint64_t done, uint64_t total)
{
    struct view *view = context;
    if (view->shows_progress)
        progress_show(&view->progress, "Decoding: %.0f%% of %.1f MiB",
                      100.0 * (double)done / (double)MAX(total, 1), (double)total / (1 << 20));
    return view->output.error;
}

static int add_samples(void *samples, const struct fragment *fragment, const struct step *steps, size_t count)
{
    return samples_add(samples, fragment, steps, count);
}

int view_samples(struct view *view)
{
    const struct decode_options *options = view->options;
    AUTO(printer_freep) struct printer *printer = printer_new(&view->output, options->json);
    AUTO(samples_freep)
    struct samples *samples = samples_new(
        view->recording, &(struct sample_options){options->kinds, options->period, printer_print, printer});
    if (!printer || !samples)
        return -ENOMEM;
    return decode(view->recording, &(struct decode_hooks){add_samples, samples, show_progress, view},
                  &view->totals, &view->reason);
}

static int add_stacks(void *callstacks, const struct fragment *fragment, const struct step *steps,
                      size_t count)
{
    return callstacks_add(callstacks, fragment, steps, count);
}

int view_profile(struct view *view)
{
    struct stacks_info info = {.type = "instructions", .unit = "count"};
    snprintf(info.title, sizeof info.title, "%s", basename(view->options->input));
    AUTO(stacks_freep) struct stacks *stacks = stacks_new(&info);
    AUTO(callstacks_freep) struct callstacks *callstacks = callstacks_new(view->recording, stacks);
    if (!stacks || !callstacks)
        return -ENOMEM;
    int r = decode(view->recording, &(struct decode_hooks){add_stacks, callstacks, show_progress, view},
                   &view->totals, &view->reason);
    return r < 0 ? r : render(view->options->format, stacks, NULL, &view->output.pending, &view->reason);
}

static void print_fragment(void *context, const struct fragment *fragment)
{
    struct view *view = context;
    if (view->options->json)
        return;
    buffer_printf(&view->output.pending,
                  "# CPU %d, thread %d: %" PRIu64 " bytes of %s trace at AUX offset %#" PRIx64 "\n",
                  fragment->unit->cpu, fragment->tid, fragment->end - fragment->start,
                  fragment->formatted ? "formatted" : "unformatted", fragment->start);
    output_line_done(&view->output);
}

static void add_json_lead(struct buffer *out, const struct fragment *fragment)
{
    buffer_printf(out, "{\"tid\":%d,\"cpu\":%d,\"traceId\":%d,\"auxOffset\":%" PRIu64, fragment->tid,
                  fragment->unit->cpu, fragment->unit->trace_id, fragment->start);
}

static void print_packet(void *context, const struct fragment *fragment, uint32_t index, const char *text)
{
    struct view *view = context;
    struct buffer *out = &view->output.pending;
    if (view->options->json) {
        add_json_lead(out, fragment);
        buffer_printf(out, ",\"index\":%u,\"packet\":", index);
        text_add_json_bytes(out, text, strlen(text));
        buffer_add_text(out, "}\n");
    } else {
        buffer_printf(out, "Idx:%u; ID:%x;\t%s\n", index, MAX(fragment->unit->trace_id, 0), text);
    }
    output_line_done(&view->output);
}

static void print_gap(void *context, const struct fragment *fragment, enum gap gap)
{
    struct view *view = context;
    if (view->options->json)
        add_json_lead(&view->output.pending, fragment);
    buffer_printf(&view->output.pending, view->options->json ? ",\"gap\":\"%s\"}\n" : "# gap: %s\n",
                  gap_name(gap));
    output_line_done(&view->output);
    view->totals.gaps[gap]++;
}

int view_packets(struct view *view)
{
    struct packet_hooks hooks = {print_fragment, print_packet, print_gap, show_progress, view};
    return packets_list(view->recording, &hooks, &view->reason);
}
