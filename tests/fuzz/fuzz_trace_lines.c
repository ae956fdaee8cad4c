/*
 * Whatever the bytes, a trace is whole lines of plain text or JSON. The first byte chooses what the rest is,
 * and the options.
 */

#include <assert.h>
#include <json-c/json.h>
#include <sys/mman.h>

#include "lib/base/file.h"
#include "lib/syscalls/print.h"
#include "lib/trace/lines.h"
#include "lib/trace/page.h"
#include "lib/trace/printer.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/unit/trace_formats.h"

static void check_line(struct buffer *line, bool json)
{
    if (line->size == 0)
        return;
    assert(buffer_string(line) && line->data[line->size - 1] == '\n');
    for (size_t i = 0; i + 1 < line->size; i++)
        assert((unsigned char)line->data[i] >= ' ');
    if (json) {
        struct json_tokener *parser = json_tokener_new();
        json_tokener_set_flags(parser, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
        struct json_object *object = json_tokener_parse_ex(parser, line->data, (int)line->size);
        assert(json_object_is_type(object, json_type_object));
        json_object_put(object);
        json_tokener_free(parser);
    }
    line->size = 0;
}

static void split_lines(const char *data, size_t size, size_t read_size)
{
    AUTO(closep) int input = memfd_create("input", 0), output = memfd_create("output", 0);
    AUTO(lines_release) struct lines lines = {0};
    int error = file_write_all(input, data, size) ?: lines_init(&lines, output, read_size);
    lseek(input, 0, SEEK_SET);
    while (!error && lines_read(&lines, input) > 0) {
        error = lines_write(&lines);
        off_t written = lseek(output, 0, SEEK_CUR);
        assert(written == 0 || data[written - 1] == '\n');
    }
    lines_end(&lines);
    error = error ?: lines_write(&lines);
    AUTO(freep) char *copy = malloc(size + 2);
    ssize_t copied = pread(output, copy, size + 2, 0);
    assert(!error && (size_t)copied == size + (size && data[size - 1] != '\n') && !memcmp(copy, data, size));
}

/* Each record follows a byte with its size. */
static void print_records(const char *data, size_t size, unsigned choice)
{
    static struct layouts layouts;
    static struct symtab symbols;
    static const char *const outer[] = {"out*", NULL}, *const inner[] = {"inner", NULL};
    struct printer_options options = {&layouts,
                                      &symbols,
                                      .json = choice & 1,
                                      .roots = choice & 2 ? outer : NULL,
                                      .muted = choice & 4 ? inner : NULL,
                                      .max_depth = choice & 8,
                                      .threshold_ns = choice & 16,
                                      .without_interrupts = choice & 32};
    struct printer *printer;
    if ((!layouts.count && samples_load(&layouts, &symbols) < 0) || printer_new(&options, &printer) < 0)
        abort();
    AUTO(buffer_release) struct buffer line = {0};
    for (size_t at = 0, length; at < size; at += 1 + length) {
        length = MIN((unsigned char)data[at], size - at - 1);
        AUTO(freep) char *alone = malloc(MAX(length, 1));
        struct record record = {memcpy(alone, data + at + 1, length), length, at << at % 50, 0, (int)at};
        printer_add(printer, &record, NULL, &line);
        check_line(&line, options.json);
    }
    printer_free(printer);
}

static void print_call(const char *data, size_t size, unsigned choice)
{
    struct {
        uint16_t number, first_size;
        char comm[20];
        uint64_t time_ns, duration_ns, result, arguments[6];
    } head;
    if (size < sizeof head)
        return;
    memcpy(&head, data, sizeof head);
    size_t rest = size - sizeof head, first = MIN(head.first_size, rest);
    struct syscall call;
    syscall_describe(head.number % 512, choice & 2, &call);
    struct syscall_event event = {
        &call,
        head.time_ns,
        head.duration_ns,
        (int64_t)head.result,
        .strings = {{data + sizeof head, first}, {data + sizeof head + first, rest - first}},
        .comm = head.comm,
        .unfinished = choice & 4,
        .executed = choice & 8};
    memcpy(event.arguments, head.arguments, sizeof event.arguments);
    AUTO(buffer_release) struct buffer line = {0};
    syscall_print_text(&line, &event, 1000);
    check_line(&line, false);
    syscall_print_json(&line, &event);
    check_line(&line, true);
}

static void parse_enumerators(const char *data, size_t size)
{
    AUTO(freep) char *format = strndup(data, size);
    struct enumerators names = {0};
    enumerators_parse(&names, format, "state");
    for (size_t i = 0; i < names.count; i++)
        assert(!strpbrk(names.items[i].name, "\"\\\n"));
    free(names.items);
}

static void walk_page(const char *data, size_t size)
{
    struct page_cursor cursor;
    for (page_begin(&cursor, data, size); cursor.record; page_advance(&cursor))
        assert(cursor.record > data && cursor.size <= (size_t)(data + size - cursor.record));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const char *rest = (const char *)data + 1;
    unsigned choice = data[0] / 4;
    if (data[0] % 4 == 0)
        split_lines(rest, size - 1, choice + 1);
    else if (data[0] % 4 == 1)
        print_records(rest, size - 1, choice);
    else if (data[0] % 4 == 2)
        print_call(rest, size - 1, choice);
    else if (choice % 2)
        walk_page(rest, size - 1);
    else
        parse_enumerators(rest, size - 1);
    return 0;
}
