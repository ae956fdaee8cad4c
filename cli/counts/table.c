#include "cli/counts/table.h"

#include <langinfo.h>

#include "cli/counts/columns.h"
#include "lib/base/map.h"
#include "lib/base/text.h"

#define READABLE_WIDTH 9

struct line {
    const struct listed *row;
    long double key;
    struct line *parent, *first_child, *next_sibling;
};

struct table {
    const struct table_options *options;
    struct columns columns;
    size_t widths[SNAPSHOT_EVENTS_MAX + DERIVED_MAX];
    bool unicode;
    struct buffer *out;
    struct buffer branches;
    uint64_t n_printed;
};

static int compare_lines(const void *a, const void *b, void *context)
{
    const struct table *table = context;
    const struct line *first = *(struct line *const *)a, *second = *(struct line *const *)b;
    int order = (first->key < second->key) - (first->key > second->key);
    order = order ?: strcmp(first->row->path, second->row->path);
    order = order ?: first < second ? -1 : 1;
    return table->options->reverse ? -order : order;
}

static int find_sort_column(struct table *table, const struct column **column, struct reason *reason)
{
    const char *wanted = table->options->sort;
    bool by_path = wanted ? strcasecmp(wanted, "path") == 0 : table->columns.size == 0;
    for (size_t c = 0; !by_path && c < table->columns.size; c++)
        if (!wanted || strcasecmp(wanted, table->columns.list[c].title) == 0) {
            *column = &table->columns.list[c];
            return 0;
        }
    if (by_path)
        return 0;
    reason_format(reason, 0, "cannot sort by \"%.100s\"; choose one of: path", wanted);
    for (size_t c = 0; c < table->columns.size; c++)
        reason_format(reason, 0, "%s %s", reason->text, table->columns.list[c].title);
    return -EINVAL;
}

static void add_cell(struct table *table, size_t column, const char *text)
{
    size_t size = strlen(text), padding = table->widths[column] - MIN(size, table->widths[column]);
    char *room = buffer_reserve(table->out, padding);
    if (room)
        table->out->size += (size_t)((char *)memset(room, ' ', padding) + padding - room);
    text_add_printable(table->out, text, size);
    buffer_add_text(table->out, "  ");
}

static void add_titles(struct table *table, const struct listing *listing)
{
    for (size_t c = 0; c < table->columns.size; c++) {
        const struct column *column = &table->columns.list[c];
        bool varies = table->options->exact || column->divisor >= 0;
        table->widths[c] = MAX(strlen(column->title), varies ? 0 : READABLE_WIDTH);
        for (size_t i = 0; varies && i < listing->n_rows; i++) {
            size_t width = strlen(column_text(column, listing->rows[i], true).text);
            table->widths[c] = MAX(table->widths[c], width);
        }
        add_cell(table, c, column->title);
    }
    buffer_add_text(table->out, "cgroup\n");
}

static void add_line(struct table *table, const struct line *line, const char *branch)
{
    if (table->options->limit && table->n_printed++ >= table->options->limit)
        return;
    for (size_t c = 0; c < table->columns.size; c++)
        add_cell(table, c, column_text(&table->columns.list[c], line->row, table->options->exact).text);
    const char *name = line->row->path;
    if (line->parent) {
        buffer_add_text(table->out, buffer_string(&table->branches) ?: "");
        buffer_add_text(table->out, branch);
        name += strlen(line->parent->row->path);
        name += *name == '/';
    }
    text_add_printable(table->out, name, strlen(name));
    buffer_add_text(table->out, line->row->removed ? " (removed)\n" : "\n");
}

static void add_subtree(struct table *table, const struct line *line)
{
    static const char *const pieces[2][4] = {{"|-", "`-", "| ", "  "}, {"├─", "└─", "│ ", "  "}};
    const char *const *piece = pieces[table->unicode] + !line->next_sibling;
    size_t size = table->branches.size;
    add_line(table, line, piece[0]);
    buffer_add_text(&table->branches, line->parent ? piece[2] : "");
    for (const struct line *child = line->first_child; child; child = child->next_sibling)
        add_subtree(table, child);
    table->branches.size = size;
}

/* A line hangs from its nearest listed ancestor. Of several with one path, that is the latest before it. */
static int find_parents(struct line *lines, size_t n_lines)
{
    struct map by_path = {0};
    int r = 0;
    for (struct line *line = lines; r == 0 && line < lines + n_lines; line++) {
        const char *path = line->row->path;
        for (size_t size = strlen(path); !line->parent && size > 1;) {
            const char *slash = memrchr(path, '/', size);
            size = slash ? MAX((size_t)(slash - path), 1) : 1;
            line->parent = map_get(&by_path, path, size);
        }
        r = map_put(&by_path, path, strlen(path), line);
    }
    map_clear(&by_path, NULL);
    return r;
}

static void add_lines(struct table *table, struct line **sorted, size_t n_lines)
{
    for (size_t i = n_lines; i-- > 0;)
        if (sorted[i]->parent) {
            sorted[i]->next_sibling = sorted[i]->parent->first_child;
            sorted[i]->parent->first_child = sorted[i];
        }
    for (size_t i = 0; i < n_lines; i++)
        if (!sorted[i]->parent)
            add_subtree(table, sorted[i]);
    table->out->failed |= table->branches.failed;
    buffer_release(&table->branches);
}

int table_add(const struct listing *listing, const struct table_options *options, struct buffer *out,
              struct reason *reason)
{
    struct table table = {
        .options = options, .out = out, .unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0};
    columns_choose(listing, &table.columns);
    const struct column *key = NULL;
    int r = find_sort_column(&table, &key, reason);
    if (r < 0)
        return r;

    AUTO(freep) struct line *lines = calloc(listing->n_rows + 1, sizeof *lines);
    AUTO(freep) struct line **sorted = calloc(listing->n_rows + 1, sizeof *sorted);
    if (!lines || !sorted)
        return reason_set(reason, -ENOMEM, "%m");
    for (size_t i = 0; i < listing->n_rows; i++) {
        lines[i] = (struct line){listing->rows[i], key ? column_value(key, listing->rows[i]) : 0};
        sorted[i] = &lines[i];
    }
    if (options->tree && (r = find_parents(lines, listing->n_rows)) < 0)
        return reason_set(reason, r, "%m");
    qsort_r(sorted, listing->n_rows, sizeof *sorted, compare_lines, &table);
    add_titles(&table, listing);
    add_lines(&table, sorted, listing->n_rows);
    return 0;
}
