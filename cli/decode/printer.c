/* Programs spend their time in few places, so each place's text is made once, and a line is a few copies. */

#include "cli/decode/printer.h"

#include <inttypes.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/symbols/demangle.h"

#define CACHE_BITS 15
#define TEXTS_SIZE_MAX (4 << 20)

enum role {
    ROLE_FROM,
    ROLE_TO,
    ROLE_IP,
    ROLE_THREAD, /* the key is a task and a CPU */
};

enum {
    KIND_INSTRUCTION = BRANCH_KINDS,
    KIND_GAP,
    KIND_COUNT,
};

static const char *const kind_names[KIND_COUNT] = {
    [BRANCH_NONE] = "",
    [BRANCH_JUMP] = "jmp",
    [BRANCH_CONDITIONAL] = "jcc",
    [BRANCH_CALL] = "call",
    [BRANCH_RETURN] = "return",
    [BRANCH_SYSCALL] = "syscall",
    [BRANCH_EXCEPTION] = "int",
    [BRANCH_INTERRUPT] = "hw int",
    [BRANCH_SYSCALL_RETURN] = "sysret",
    [BRANCH_EXCEPTION_RETURN] = "iret",
    [BRANCH_TRACE_START] = "tr strt",
    [BRANCH_TRACE_END] = "tr end",
    [KIND_INSTRUCTION] = "insn",
    [KIND_GAP] = "gap",
};

struct cached_text {
    const void *owner;
    uint64_t number;
    uint32_t start, size : 30, role : 2; /* a size of 0 is an empty entry */
};

struct printer {
    struct output *output;
    bool json;
    struct buffer texts, name;
    struct buffer lead; /* the thread and the time of `latest` */
    struct sample latest;
    struct {
        char text[31];
        uint8_t size;
    } kinds[KIND_COUNT];
    struct cached_text cache[1 << CACHE_BITS];
};

struct printer *printer_new(struct output *output, bool json)
{
    struct printer *printer = calloc(1, sizeof *printer);
    if (!printer)
        return NULL;
    printer->output = output;
    printer->json = json;
    for (size_t i = 0; i < KIND_COUNT; i++)
        printer->kinds[i].size = snprintf(printer->kinds[i].text, sizeof printer->kinds[i].text,
                                          json ? ",\"kind\":\"%s\"" : " %-7s", kind_names[i]);
    return printer;
}

void printer_free(struct printer *printer)
{
    if (!printer)
        return;
    buffer_release(&printer->texts);
    buffer_release(&printer->name);
    buffer_release(&printer->lead);
    free(printer);
}

static void write_thread(struct printer *printer, const struct task *task, int cpu)
{
    struct buffer *out = &printer->texts;
    size_t length = strlen(task->comm);
    if (printer->json) {
        buffer_printf(out, "{\"tid\":%d,\"pid\":%d,\"cpu\":%d,\"comm\":", task->tid, task->pid, cpu);
        text_add_json_bytes(out, task->comm, length);
    } else {
        buffer_printf(out, "%*s", MAX(16 - (int)length, 0), "");
        text_add_printable(out, task->comm, length);
        buffer_printf(out, " %7d/%-7d [%03d]", task->pid, task->tid, cpu);
    }
}

static void add_member(struct buffer *out, enum role role, const char *suffix)
{
    static const char *const names[] = {",\"from", ",\"to", ",\"ip"};
    buffer_add_text(out, names[role]);
    buffer_add_text(out, suffix);
}

static void write_json_place(struct printer *printer, enum role role, struct place place, uint64_t into)
{
    struct buffer *out = &printer->texts;
    add_member(out, role, "\":\"0x");
    buffer_add_hex(out, place.address);
    buffer_add_char(out, '"');
    if (printer->name.size) {
        add_member(out, role, "Symbol\":");
        text_add_json_bytes(out, printer->name.data, printer->name.size);
        add_member(out, role, "Offset\":");
        buffer_add_decimal(out, into);
    }
    if (place.mapping) {
        add_member(out, role, "File\":");
        text_add_json_bytes(out, place.mapping->file->path, strlen(place.mapping->file->path));
    }
}

static void write_text_place(struct printer *printer, enum role role, struct place place, uint64_t into)
{
    struct buffer *out = &printer->texts;
    buffer_add_text(out, role == ROLE_TO ? " => " : " ");
    buffer_add(out, "                ", __builtin_clzll(place.address | 1) / 4);
    buffer_add_hex(out, place.address);
    if (!place.address)
        return;
    buffer_add_text(out, printer->name.size ? " " : " [unknown]");
    if (printer->name.size) {
        text_add_printable(out, printer->name.data, printer->name.size);
        buffer_add_text(out, "+0x");
        buffer_add_hex(out, into);
    }
    const char *path = place.mapping ? place.mapping->file->path : "[unknown]";
    buffer_add_text(out, " (");
    text_add_printable(out, path, strlen(path));
    buffer_add_char(out, ')');
}

static void write_place(struct printer *printer, enum role role, struct place place)
{
    uint64_t into = 0;
    const char *symbol = code_symbol(place.mapping, place.address, &into);
    printer->name.size = 0;
    if (symbol)
        demangle(&printer->name, symbol);
    (printer->json ? write_json_place : write_text_place)(printer, role, place, into);
}

static void fill(struct printer *printer, struct cached_text *cached, enum role role, const void *owner,
                 uint64_t number)
{
    if (printer->texts.size > TEXTS_SIZE_MAX) {
        memset(printer->cache, 0, sizeof printer->cache);
        printer->texts.size = 0;
    }
    size_t start = printer->texts.size;
    if (role == ROLE_THREAD)
        write_thread(printer, owner, (int)number);
    else
        write_place(printer, role, (struct place){number, owner});
    *cached = (struct cached_text){owner, number, start, printer->texts.size - start, role};
    printer->output->pending.failed |= printer->texts.failed || printer->name.failed;
}

static inline void add_cached(struct printer *printer, struct buffer *out, enum role role, const void *owner,
                              uint64_t number)
{
    uint64_t hash = ((number + role) ^ (uintptr_t)owner << 16) * UINT64_C(0x9e3779b97f4a7c15);
    struct cached_text *cached = &printer->cache[hash >> (64 - CACHE_BITS)];
    if (cached->number != number || cached->owner != owner || cached->role != role || !cached->size)
        fill(printer, cached, role, owner, number);
    if (cached->size)
        buffer_add(out, printer->texts.data + cached->start, cached->size);
}

static void add_seconds(struct buffer *out, uint64_t time_ns)
{
    char seconds[DECIMAL_MAX], fraction[DECIMAL_MAX];
    size_t digits = decimal_write(seconds, time_ns / NS_PER_S) - seconds;
    decimal_write(fraction, time_ns % NS_PER_S + NS_PER_S);
    fraction[0] = '.';
    fraction[10] = ':';
    buffer_add(out, "      ", 6 - MIN(digits, 5));
    buffer_add(out, seconds, digits);
    buffer_add(out, fraction, 11);
}

static void make_lead(struct printer *printer, const struct sample *sample)
{
    struct buffer *lead = &printer->lead;
    printer->latest = *sample;
    lead->size = 0;
    add_cached(printer, lead, ROLE_THREAD, sample->task, sample->cpu);
    if (!printer->json && sample->time_ns)
        add_seconds(lead, sample->time_ns);
    if (printer->json && sample->time_ns) {
        buffer_add_text(lead, ",\"timeNs\":");
        buffer_add_decimal(lead, sample->time_ns);
    }
    if (printer->json && sample->timestamp) {
        buffer_add_text(lead, ",\"timestamp\":");
        buffer_add_decimal(lead, sample->timestamp);
    }
    printer->output->pending.failed |= lead->failed;
}

void printer_print(void *context, const struct sample *sample)
{
    struct printer *printer = context;
    struct buffer *out = &printer->output->pending;
    const struct sample *latest = &printer->latest;
    if (sample->task != latest->task || sample->cpu != latest->cpu || sample->time_ns != latest->time_ns ||
        sample->timestamp != latest->timestamp)
        make_lead(printer, sample);
    if (printer->lead.size)
        buffer_add(out, printer->lead.data, printer->lead.size);

    bool instruction = sample->type == SAMPLE_INSTRUCTION;
    size_t kind = instruction ? KIND_INSTRUCTION : sample->type == SAMPLE_GAP ? KIND_GAP : sample->kind;
    buffer_add(out, printer->kinds[kind].text, printer->kinds[kind].size);
    add_cached(printer, out, instruction ? ROLE_IP : ROLE_FROM, sample->from.mapping, sample->from.address);
    if (!instruction)
        add_cached(printer, out, ROLE_TO, sample->to.mapping, sample->to.address);
    if (sample->gap)
        buffer_printf(out, printer->json ? ",\"gap\":\"%s\"" : " [gap: %s]", gap_name(sample->gap));
    if (printer->json)
        buffer_add_char(out, '}');
    buffer_add_char(out, '\n');
    output_line_done(printer->output);
}
