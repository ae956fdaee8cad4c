#include "lib/trace/printer.h"

#include <fnmatch.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/trace/columns.h"
#include "lib/trace/fields.h"
#include "lib/trace/threads.h"

#define FUNCTION_CACHE_BITS 14
#define DEPTH_MAX 1024
#define USUAL_OPENING_SIZE 48 /* copies of a constant size need no call */
#define USUAL_INDENT 32

struct function {
    uint64_t address;
    const char *name; /* NULL if there is no symbol */
    uint32_t name_size, marks;
};

/* How the last line of text began, up to the fraction of its second. The next most often begins alike. */
struct opening {
    struct thread *thread; /* NULL for none */
    int32_t tid;
    int cpu;
    uint64_t second;
    size_t size; /* 0 if the text is yet to be made */
    char text[sizeof((struct thread *)0)->label + DECIMAL_MAX + COLUMN_FIXED_MAX];
};

struct printer {
    struct opening opening;
    struct printer_options options;
    struct graph_filter filter;
    struct threads threads;
    struct function functions[1 << FUNCTION_CACHE_BITS];
};

/* A record, taken apart. */
struct item {
    struct record record;
    struct record_header header;
    const struct layout *layout;
    struct thread *thread;
};

int printer_new(const struct printer_options *options, struct printer **result)
{
    struct printer *printer = calloc(1, sizeof *printer);
    if (!printer)
        return -ENOMEM;
    printer->options = *options;
    printer->filter = (struct graph_filter){options->roots && options->roots[0], options->max_depth};
    printer->threads.json = options->json;
    *result = printer;
    return 0;
}

void printer_free(struct printer *printer)
{
    if (printer)
        threads_release(&printer->threads);
    free(printer);
}

static bool matches(const char *const *globs, const char *name)
{
    for (; globs && *globs; globs++)
        if (fnmatch(*globs, name, 0) == 0)
            return true;
    return false;
}

static void look_up(const struct printer_options *options, uint64_t address, struct function *function)
{
    *function = (struct function){.address = address};
    const struct symbol *symbol = symtab_find(options->symbols, address);
    if (!symbol)
        return;
    function->name = symtab_name(options->symbols, symbol);
    function->name_size = (uint32_t)strlen(function->name);
    function->marks = (matches(options->roots, function->name) ? GRAPH_ROOT : 0) |
                      (matches(options->muted, function->name) ? GRAPH_MUTED : 0);
}

static inline const struct function *function_at(struct printer *printer, uint64_t address)
{
    struct function *function =
        &printer->functions[address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FUNCTION_CACHE_BITS)];
    if (function->address != address)
        look_up(&printer->options, address, function);
    return function;
}

static inline void add_function(struct printer *printer, uint64_t address, struct buffer *out)
{
    const struct function *function = function_at(printer, address);
    if (function->name) {
        buffer_add(out, function->name, function->name_size);
    } else {
        buffer_add_text(out, "0x");
        buffer_add_hex(out, address);
    }
}

static inline uint64_t key64(const struct item *item, size_t key)
{
    uint64_t value;
    memcpy(&value, item->record.data + item->layout->keys[key]->offset, sizeof value);
    return value;
}

static inline int32_t key32(const struct item *item, size_t key)
{
    int32_t value;
    memcpy(&value, item->record.data + item->layout->keys[key]->offset, sizeof value);
    return value;
}

static inline bool take_apart(const struct printer *printer, struct item *item)
{
    if (item->record.size < sizeof item->header)
        return false;
    memcpy(&item->header, item->record.data, sizeof item->header);
    item->layout = layouts_find(printer->options.layouts, item->header.type, item->record.size);
    return item->layout;
}

static void make_opening(struct opening *opening, uint64_t second)
{
    char *at = mempcpy(opening->text, opening->thread->label, opening->thread->label_size);
    at = opening->cpu < 1000 ? column_put_digits(at, (uint64_t)opening->cpu, 3)
                             : decimal_write(at, (uint64_t)opening->cpu);
    opening->size = (size_t)(column_put_fixed(mempcpy(at, "] ", 2), second, 1, 5) - opening->text);
    opening->second = second;
}

/* Returns the end of what it wrote, with room for `more` bytes after it; or NULL. */
static inline char *begin_text(struct printer *printer, const struct item *item, size_t more,
                               struct buffer *out)
{
    struct opening *opening = &printer->opening;
    if (opening->size == 0 || opening->second != item->record.time_ns / NS_PER_S)
        make_opening(opening, item->record.time_ns / NS_PER_S);
    char *at = buffer_reserve(out, sizeof opening->text + sizeof "000000: " + more);
    if (!at)
        return NULL;
    memcpy(at, opening->text, USUAL_OPENING_SIZE);
    if (opening->size > USUAL_OPENING_SIZE)
        memcpy(at, opening->text, opening->size);
    at = mempcpy(column_put_digits(at + opening->size, item->record.time_ns % NS_PER_S / NS_PER_US, 6), ": ",
                 2);
    out->size = (size_t)(at - out->data);
    return at;
}

static void begin_json(const struct item *item, const char *type, struct buffer *out)
{
    buffer_add_text(out, "{\"timeNs\":");
    buffer_add_decimal(out, item->record.time_ns);
    buffer_add_text(out, ",\"cpu\":");
    buffer_add_decimal(out, (uint64_t)item->record.cpu);
    buffer_add(out, item->thread->label, item->thread->label_size);
    buffer_add_text(out, ",\"type\":\"");
    buffer_add_text(out, type);
    buffer_add_text(out, "\",\"name\":\"");
}

static void print_function(struct printer *printer, const struct item *item, struct buffer *out)
{
    if (printer->options.json) {
        begin_json(item, "function", out);
        add_function(printer, key64(item, 0), out);
        buffer_add_text(out, "\",\"parent\":\"");
        add_function(printer, key64(item, 1), out);
        buffer_add_text(out, "\"}\n");
    } else {
        begin_text(printer, item, 0, out);
        add_function(printer, key64(item, 0), out);
        buffer_add_text(out, " <-");
        add_function(printer, key64(item, 1), out);
        buffer_add_char(out, '\n');
    }
}

static void print_tracepoint(struct printer *printer, const struct item *item, struct buffer *out)
{
    bool json = printer->options.json;
    if (json)
        begin_json(item, "tracepoint", out);
    else
        begin_text(printer, item, 0, out);
    buffer_add_text(out, item->layout->name);
    buffer_add_text(out, json ? "\",\"fields\":{" : ":");
    fields_print(out, item->layout, item->record.data, item->record.size, printer->options.symbols, json);
    buffer_add_text(out, json ? "}}\n" : "\n");
}

enum step {
    STEP_ENTRY,
    STEP_EXIT,
    STEP_LEAF,
};

static void print_step(struct printer *printer, const struct item *item, enum step step, uint64_t address,
                       int depth, uint64_t duration_ns, struct buffer *out)
{
    if (printer->options.json) {
        begin_json(item, step == STEP_ENTRY ? "entry" : "exit", out);
        add_function(printer, address, out);
        buffer_add_text(out, "\",\"depth\":");
        buffer_add_decimal(out, (uint64_t)depth);
        if (step != STEP_ENTRY) {
            buffer_add_text(out, ",\"durationNs\":");
            buffer_add_decimal(out, duration_ns);
        }
        buffer_add_text(out, "}\n");
        return;
    }
    size_t indent = 2 * (size_t)depth + 2;
    char *at = begin_text(printer, item, COLUMN_FIXED_MAX + sizeof " us |} /* " + indent + USUAL_INDENT, out);
    if (!at)
        return;
    at = step == STEP_ENTRY ? mempcpy(at, "              |", 15)
                            : mempcpy(column_put_fixed(at, duration_ns, NS_PER_US, 6), " us |", 5);
    memset(at, ' ', USUAL_INDENT);
    if (indent > USUAL_INDENT)
        memset(at, ' ', indent);
    at = step == STEP_EXIT ? mempcpy(at + indent, "} /* ", 5) : at + indent;
    out->size = (size_t)(at - out->data);
    add_function(printer, address, out);
    if (step == STEP_ENTRY)
        buffer_add_text(out, "() {\n");
    else
        buffer_add(out, step == STEP_EXIT ? " */\n" : "();\n", 4);
}

static uint64_t duration_of(const struct item *exit)
{
    return key64(exit, 3) - MIN(key64(exit, 2), key64(exit, 3));
}

/* A call on the last level is one line of text, like one that calls nothing. */
static bool is_shown_as_leaf(const struct printer *printer, int depth)
{
    return depth == printer->options.max_depth - 1 && !printer->options.json;
}

static void add_entry(struct printer *printer, const struct item *item, struct pages *pages,
                      struct buffer *out)
{
    uint64_t address = key64(item, 0);
    int own_depth = key32(item, 1);
    struct graph_position *position = &item->thread->position;
    int depth = graph_enter(&printer->filter, position, own_depth, function_at(printer, address)->marks);
    if (depth < 0 || printer->options.threshold_ns || printer->options.latency)
        return;

    struct item next;
    if (pages && !printer->options.json && pages_peek(pages, &next.record) && take_apart(printer, &next) &&
        next.layout->kind == RECORD_EXIT && next.header.tid == item->header.tid &&
        key32(&next, 1) == own_depth) {
        pages_skip_peeked(pages);
        graph_exit(&printer->filter, position, own_depth);
        print_step(printer, item, STEP_LEAF, address, depth, duration_of(&next), out);
    } else if (!is_shown_as_leaf(printer, depth)) {
        print_step(printer, item, STEP_ENTRY, address, depth, 0, out);
    }
}

static void add_exit(struct printer *printer, const struct item *item, struct buffer *out)
{
    int depth = graph_exit(&printer->filter, &item->thread->position, key32(item, 1));
    uint64_t duration_ns = duration_of(item);
    if (depth < 0 || duration_ns < printer->options.threshold_ns)
        return;
    if (printer->options.latency)
        latency_add(printer->options.latency, duration_ns);
    else
        print_step(printer, item, is_shown_as_leaf(printer, depth) ? STEP_LEAF : STEP_EXIT, key64(item, 0),
                   depth, duration_ns, out);
}

static void note_name(struct printer *printer, const struct item *item)
{
    const char *comm = item->record.data + item->layout->keys[0]->offset;
    int32_t tid = item->layout->keys[1] ? key32(item, 1) : item->header.tid;
    if (printer->options.leavers && item->layout->kind == RECORD_NEW_TASK)
        leavers_fork(printer->options.leavers, item->header.tid, tid, item->record.time_ns);
    printer->opening.thread = NULL;
    struct thread *thread = threads_find(&printer->threads, tid, item->record.cpu, comm);
    if (!thread)
        return;
    threads_rename(&printer->threads, thread, comm);
    if (item->layout->kind == RECORD_NEW_TASK)
        thread->position = (struct graph_position){0};
    else
        printer->options.from_exec = false;
}

static inline struct thread *find_thread(struct printer *printer, int32_t tid, int cpu)
{
    struct opening *opening = &printer->opening;
    if (!opening->thread || opening->tid != tid || opening->cpu != cpu) {
        opening->thread = threads_find(&printer->threads, tid, cpu, NULL);
        opening->tid = tid;
        opening->cpu = cpu;
        opening->size = 0;
    }
    return opening->thread;
}

void printer_add(struct printer *printer, const struct record *record, struct pages *pages,
                 struct buffer *out)
{
    /* The exec may be among what was lost. */
    if (!record->data)
        printer->options.from_exec = false;
    struct item item = {.record = *record};
    if (!take_apart(printer, &item))
        return;
    enum record_kind kind = item.layout->kind;
    if (kind == RECORD_NEW_TASK || kind == RECORD_RENAME)
        note_name(printer, &item);
    struct leavers *leavers = printer->options.leavers;
    if (!item.layout->shown || printer->options.from_exec ||
        (leavers && leavers_hide(leavers, item.header.tid, record->time_ns)))
        return;
    item.thread = find_thread(printer, item.header.tid, record->cpu);
    if (!item.thread)
        out->failed = true;
    else if (kind == RECORD_FUNCTION)
        print_function(printer, &item, out);
    else if (kind != RECORD_ENTRY && kind != RECORD_EXIT)
        print_tracepoint(printer, &item, out);
    else if ((unsigned)key32(&item, 1) > DEPTH_MAX ||
             (printer->options.without_interrupts && item.header.flags & RECORD_IN_HARDIRQ))
        return;
    else if (kind == RECORD_ENTRY)
        add_entry(printer, &item, pages, out);
    else
        add_exit(printer, &item, out);
}
