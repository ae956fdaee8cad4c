#include "cli/report/promql.h"

#include <inttypes.h>

#include "lib/base/basics.h"

#define OUTAGE_S 1800                /* work done while scrapes failed for up to this long is still counted */
#define LOOKBACK_MS UINT64_C(300000) /* Prometheus's default */
#define LATE_NAMES_MS UINT64_C(300000)

/*
 * increase() would lose each series' first value, which for a short job is its only one, and would
 * extrapolate. This takes the highest value in a step, less where the series stood before it:
 *  - its value then, or its last one if the host could not be scraped then;
 *  - else 0, if the series is new on a host that was being scraped or that began to count just now;
 *  - else its first value, since nobody knows when that work was done.
 * After a reset before the step's first sample the highest is all, and after a later one the last is added.
 */
static const char gain_in_step[] =
    "((max_over_time($m[$d]) - ("
    "$m offset $d or (last_over_time($m[$o] offset $d) unless on (instance) $h offset $d)"
    " or min_over_time($m[$d]) unless on (instance) ("
    "last_over_time($h[$o] offset $d) or max_over_time($h[$d]) >= time() - $t)"
    ") >= 0 or max_over_time($m[$d])) + last_over_time($m[$d]) * sgn(resets($m[$d])))";

/* In `text`, $m is the selector, $h PROMQL_HOST, $d the span, $o the outage and $t those two in seconds. */
static void expand(struct buffer *out, const char *text, const char *selector, struct promql_piece piece,
                   uint64_t span_ms)
{
    for (; *text; text++)
        switch (*text == '$' ? *++text : '\0') {
        case 'm':
            buffer_add_text(out, selector);
            if (piece.eventful)
                buffer_printf(out, "instance%c~%s", piece.steady ? '!' : '=', piece.eventful);
            buffer_add_char(out, '}');
            break;
        case 'h':
            buffer_add_text(out, PROMQL_HOST);
            break;
        case 'd':
            buffer_printf(out, "%" PRIu64 "ms", span_ms);
            break;
        case 'o':
            buffer_printf(out, "%ds", OUTAGE_S);
            break;
        case 't':
            buffer_printf(out, "%.3f", OUTAGE_S + (double)span_ms / 1000);
            break;
        default:
            buffer_add_char(out, *text);
        }
}

void promql_eventful(struct buffer *out, const char *selector, struct promql_piece piece)
{
    uint64_t span_ms = piece.steps * piece.step_ms;
    expand(out,
           "group by (instance) (resets($m[$d]) > 0 or count_over_time($m[$d])"
           " != on (instance) group_left max by (instance) (count_over_time($h[$d]))"
           " or count_over_time($h[$d]) unless ",
           selector, piece, span_ms + LOOKBACK_MS);
    expand(out, "($h and $h offset $d))", selector, piece, span_ms);
}

void promql_gain(struct buffer *out, const char *selector, struct promql_piece piece)
{
    uint64_t span_ms = piece.steps * piece.step_ms;
    if (piece.steady) {
        expand(out, "($m - $m offset $d)", selector, piece, span_ms);
        return;
    }
    buffer_add_text(out, piece.steps > 1 ? "sum_over_time(" : "(");
    expand(out, gain_in_step, selector, piece, piece.step_ms);
    /* Prometheus 2 includes the start of a range, and 3 does not. */
    if (piece.steps > 1)
        buffer_printf(out, "[%" PRIu64 "ms:%" PRIu64 "ms]", span_ms - 1, piece.step_ms);
    buffer_add_char(out, ')');
}

void promql_join_names(struct buffer *out, const char *labels, const char *wanted, const char *fallback,
                       struct promql_piece piece)
{
    buffer_printf(out, " * on (instance, cgroup) group_left (%s) topk by (instance, cgroup) (1, ", labels);
    const char *matchers[] = {wanted, fallback};
    for (size_t i = 0; i < ARRAY_SIZE(matchers) && matchers[i]; i++)
        buffer_printf(out, "%slast_over_time(perfd_cgroup_info{%s}[%" PRIu64 "ms] offset -%" PRIu64 "ms)",
                      i ? " or on (instance, cgroup) " : "", matchers[i],
                      piece.steps * piece.step_ms + LATE_NAMES_MS, LATE_NAMES_MS);
    buffer_add_char(out, ')');
}
