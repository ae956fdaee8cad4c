#include "lib/config/reader.h"

#include <fnmatch.h>
#include <ini.h>

#include "lib/base/file.h"

#define MAX_FILE_BYTES (1 << 20)
#define MAX_LINE_BYTES 65536

struct reader {
    struct config *config;
    const char *rest;
    int line, error;
    struct reason *reason;
};

/* inih would cut a long line in two, and tells its handler no line numbers. */
static char *next_line(char *line, int capacity, void *context)
{
    struct reader *reader = context;
    if (reader->error || !*reader->rest)
        return NULL;
    reader->line++;
    size_t size = strcspn(reader->rest, "\r\n");
    if (size > MAX_LINE_BYTES) {
        reader->error = reason_set(reader->reason, -E2BIG, "the line is over %d bytes long", MAX_LINE_BYTES);
        return NULL;
    }
    snprintf(line, (size_t)capacity, "%.*s", (int)size, reader->rest);
    reader->rest += size;
    reader->rest += *reader->rest == '\r';
    reader->rest += *reader->rest == '\n';
    return line;
}

static int assign(void *context, const char *section, const char *key, const char *value)
{
    struct reader *reader = context;
    char heading[64];
    size_t size = (size_t)snprintf(heading, sizeof heading, "%.63s", section + strspn(section, " \t"));
    while (size && strchr(" \t", heading[size - 1]))
        heading[--size] = '\0';
    reader->error = config_set(reader->config, heading, key, value, reader->reason);
    return reader->error == 0;
}

int config_read_text(struct config *config, const char *name, const char *text, size_t size,
                     struct reason *reason)
{
    if (strlen(text) != size)
        return reason_set(reason, -EINVAL, "%s holds NUL bytes, as UTF-16 does: save it as UTF-8", name);

    /* Debian's inih takes its options at run time. An indented line is a line of its own. */
    static char comment_marks[] = "#;";
    ini_allow_multiline = false;
    ini_inline_comment_prefixes = comment_marks;
    ini_stop_on_first_error = true;
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = MAX_LINE_BYTES + 3;

    struct reader reader = {.config = config, .rest = text, .reason = reason};
    int failed_line = ini_parse_stream(next_line, &reader, assign, &reader);
    if (reader.error)
        return reason_set(reason, reader.error, "%s:%d: %s", name, reader.line, reason->text);
    if (failed_line < 0)
        return reason_set(reason, -ENOMEM, "%s: %m", name);
    if (failed_line)
        return reason_set(reason, -EINVAL, "%s:%d: expected [Section] or Key=Value", name, failed_line);
    return 0;
}

static int read_file(struct config *config, const char *path, bool must_exist, struct reason *reason)
{
    AUTO(buffer_release) struct buffer text = {0};
    int r = file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text);
    if (r == -ENOENT && !must_exist)
        return 0;
    if (r == -EFBIG)
        return reason_set(reason, r, "%s is larger than the limit of 1 MiB", path);
    if (r < 0)
        return reason_set(reason, r, "cannot read %s: %m", path);
    return config_read_text(config, path, text.data, text.size, reason);
}

static int is_drop_in(const struct dirent *entry)
{
    return fnmatch("*.conf", entry->d_name, FNM_PERIOD) == 0;
}

int config_read_files(struct config *config, const char *path, bool must_exist, struct reason *reason)
{
    int r = read_file(config, path, must_exist, reason);
    if (r < 0)
        return r;

    char folder[PATH_MAX], drop_in[PATH_MAX + NAME_MAX + 1];
    snprintf(folder, sizeof folder, "%s.d", path);
    AUTO(freep) struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_drop_in, alphasort);
    if (count < 0 && errno != ENOENT)
        return reason_set(reason, negative_errno(), "cannot read %s: %m", folder);
    for (int i = 0; i < count; i++) {
        snprintf(drop_in, sizeof drop_in, "%s/%s", folder, entries[i]->d_name);
        if (r == 0)
            r = read_file(config, drop_in, true, reason);
        free(entries[i]);
    }
    return r;
}
