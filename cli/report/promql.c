#include "cli/report/promql.h"

#include <inttypes.h>

#include "lib/base/basics.h"

#define OUTAGE_S 1800 /* work done while scrapes failed for up to this long is still counted */
#define LATE_NAMES_MS UINT64_C(300000)

/*
 * increase() would lose each series' first value, which for a short job is its only one, and would
 * extrapolate. This takes the highest value in a step, less where the series stood before it:
 *  - its value then, or its last one if the host could not be scraped then;
 *  - else 0, if the series is new on a host that was being scraped or that began to count just now;
 *  - else its first value, since nobody knows when that work was done.
 * After a reset within the step the last value is added; after one before its first sample, the highest is
 * all.
 *
 * $m is the selector, $h PROMQL_HOST, $d the step, $o the outage and $t those two together.
 */
static const char gain_in_step[] =
    "((max_over_time($m[$d]) - ("
    "$m offset $d or (last_over_time($m[$o] offset $d) unless on (instance) $h offset $d)"
    " or min_over_time($m[$d]) * 0 and on (instance) ("
    "last_over_time($h[$o] offset $d) or max_over_time($h[$d]) >= time() - $t)"
    " or min_over_time($m[$d])"
    ") >= 0) + last_over_time($m[$d]) * (last_over_time($m[$d]) < bool max_over_time($m[$d]))"
    " or max_over_time($m[$d]))";

void promql_gain(struct buffer *out, const char *selector, struct promql_piece piece)
{
    buffer_add_text(out, piece.steps > 1 ? "sum_over_time(" : "(");
    for (const char *at = gain_in_step; *at; at++) {
        if (*at != '$') {
            buffer_add_char(out, *at);
            continue;
        }
        switch (*++at) {
        case 'm':
            buffer_add_text(out, selector);
            break;
        case 'h':
            buffer_add_text(out, PROMQL_HOST);
            break;
        case 'd':
            buffer_printf(out, "%" PRIu64 "ms", piece.step_ms);
            break;
        case 'o':
            buffer_printf(out, "%ds", OUTAGE_S);
            break;
        default:
            buffer_printf(out, "%.3f", OUTAGE_S + (double)piece.step_ms / 1000);
        }
    }
    /* Prometheus 2 includes the start of a range, and 3 does not. */
    if (piece.steps > 1)
        buffer_printf(out, "[%" PRIu64 "ms:%" PRIu64 "ms]", piece.steps * piece.step_ms - 1, piece.step_ms);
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
