/* The input as a stored tally, and as a reply that perfctl report or perfctl top reads. */

#include "cli/top/figures.h"
#include "cli/top/view.h"
#include "lib/history/report_json.h"
#include "lib/history/tally.h"
#include "tests/fuzz/fuzzer.h"

static void add_tallies(const uint8_t *data, size_t size)
{
    AUTO(tally_sum_release) struct tally_sum sum = {0};
    AUTO(buffer_release) struct buffer out = {0};
    if (tally_sum_add(&sum, data, size) == 0 && tally_sum_add(&sum, data, size / 2) == 0)
        tally_sum_finish(&sum, &out);
}

static void read_replies(char *lines)
{
    AUTO(report_release) struct report report = {0};
    AUTO(model_release) struct model model = {0};
    AUTO(view_release) struct view view = {.tree = true};
    for (const char *line; (line = strsep(&lines, "\n"));) {
        report_json_read(line, &report);
        figures_read(&model, line);
        int r = model_read(&model, line);
        if (r < 0)
            return;
        if (r > 0)
            view_update(&view, &model);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    add_tallies(data, size);
    AUTO(freep) char *text = strndup((const char *)data, size);
    read_replies(text);
    return 0;
}
