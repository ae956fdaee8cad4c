/*
 * render FORMAT PROFILE [BASE] writes a profile of the test's choosing. A profile is pprof, or a .tsv file
 * with a line for each stack: weight, cgroup, unit, pod, then frames as KIND|FILE|NAME. "-" marks unfinished
 * stacks.
 */

#include <err.h>

#include "lib/base/file.h"
#include "lib/stacks/pprof.h"
#include "lib/stacks/render.h"

static int add_line(struct stacks *stacks, char *line)
{
    uint64_t weight = strtoull(strsep(&line, "\t"), NULL, 10);
    struct label labels[] = {{"cgroup"}, {"unit"}, {"pod"}};
    for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
        labels[i].value = strsep(&line, "\t");
    int stack = STACKS_ROOT;
    for (char *name; (name = strsep(&line, "\t"));) {
        struct frame frame = {.kind = strtol(strsep(&name, "|"), NULL, 10)};
        frame.file = strsep(&name, "|");
        frame.name = name;
        stack = stacks_push(stacks, stack, name ? stacks_frame(stacks, &frame) : STACKS_UNFINISHED);
    }
    return stacks_add(stacks, stack, stacks_labels(stacks, labels, ARRAY_SIZE(labels)), weight);
}

static struct stacks *load(const char *path)
{
    AUTO(buffer_release) struct buffer contents = {0};
    struct stacks *stacks = NULL;
    struct reason reason;
    if (file_read(AT_FDCWD, path, SIZE_MAX, &contents) < 0)
        errx(EXIT_FAILURE, "cannot read %s", path);
    if (!strstr(path, ".tsv")) {
        if (pprof_read(contents.data, contents.size, &stacks, &reason) < 0)
            errx(EXIT_FAILURE, "%s", reason.text);
        return stacks;
    }

    struct stacks_info info = {"cpu", "nanoseconds", .period = 10000000, .duration_ns = 2000000000};
    snprintf(info.title, sizeof info.title, "%s", basename(path));
    stacks = stacks_new(&info);
    for (char *rest = contents.data, *line; (line = strsep(&rest, "\n")) && *line;)
        if (!stacks || add_line(stacks, line) < 0)
            errx(EXIT_FAILURE, "cannot add a stack");
    return stacks;
}

int main(int argc, char **argv)
{
    enum render_format format;
    struct reason reason = {"usage: render FORMAT PROFILE [BASE]"};
    if (argc < 3 || render_parse_format(argv[1], &format, &reason) < 0)
        errx(EXIT_FAILURE, "%s", reason.text);
    AUTO(stacks_freep) struct stacks *stacks = load(argv[2]);
    AUTO(stacks_freep) struct stacks *base = argc > 3 ? load(argv[3]) : NULL;
    AUTO(buffer_release) struct buffer out = {0};
    if (render(format, stacks, base, &out, &reason) < 0)
        errx(EXIT_FAILURE, "%s", reason.text);
    return file_write_all(STDOUT_FILENO, out.data, out.size) < 0;
}
