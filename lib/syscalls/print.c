#include "lib/syscalls/print.h"

#include <fcntl.h>
#include <signal.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/syscalls/flags.h"
#include "lib/trace/columns.h"

#define ERRNO_MAX 4095
#define COMM_SIZE 16

/* A tracer sees these before the kernel restarts the call or turns them into EINTR. */
#define FIRST_RESTART 512
static const char restarts[][24] = {"ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND", "ENOIOCTLCMD",
                                    "ERESTART_RESTARTBLOCK"};

static int error_of(const struct syscall_event *event)
{
    return event->result < 0 && event->result >= -ERRNO_MAX ? (int)-event->result : 0;
}

static void add_error_name(struct buffer *out, int error)
{
    size_t restart = (size_t)error - FIRST_RESTART;
    const char *name = restart < ARRAY_SIZE(restarts) ? restarts[restart] : strerrorname_np(error);
    buffer_add_text(out, name ?: "E");
    if (!name)
        buffer_add_decimal(out, (uint64_t)error);
}

static void add_hex(struct buffer *out, uint64_t value)
{
    if (value)
        buffer_add_text(out, "0x");
    buffer_add_hex(out, value);
}

static void add_octal(struct buffer *out, uint16_t value)
{
    buffer_add_char(out, '0');
    for (int shift = 15; shift >= 0; shift -= 3)
        if (value >> shift)
            buffer_add_char(out, (char)('0' + (value >> shift & 7)));
}

static void add_string(struct buffer *out, const char *bytes, size_t size, bool json)
{
    if (json) {
        text_add_json_bytes(out, bytes, size);
        return;
    }
    buffer_add_char(out, '"');
    text_add_printable(out, bytes, size);
    buffer_add_char(out, '"');
}

static void add_separator(struct buffer *out, bool json)
{
    buffer_add_char(out, ',');
    if (!json)
        buffer_add_char(out, ' ');
}

static void add_string_list(struct buffer *out, struct syscall_text list, bool json)
{
    buffer_add_char(out, '[');
    for (size_t at = 0; at < list.size;) {
        size_t size = strnlen(list.bytes + at, list.size - at);
        if (at)
            add_separator(out, json);
        add_string(out, list.bytes + at, size, json);
        at += size + 1;
    }
    buffer_add_text(out, !json && list.bytes[list.size - 1] ? "...]" : "]");
}

/* Returns false for what is shown as a word. */
static bool add_number(struct buffer *out, char letter, uint64_t value, bool compat)
{
    if (letter == 'd' || (letter == 'l' && compat) || (letter == 'a' && (int)value != AT_FDCWD) ||
        (letter == 'S' && !sigabbrev_np((int)value)))
        column_add_signed(out, (int32_t)value);
    else if (letter == 'l')
        column_add_signed(out, (int64_t)value);
    else if (letter == 'u' || letter == 'z')
        buffer_add_decimal(out, letter == 'u' ? (uint32_t)value : value);
    else
        return false;
    return true;
}

static void add_word(struct buffer *out, char letter, uint64_t value)
{
    switch (letter) {
    case 'a':
        buffer_add_text(out, "AT_FDCWD");
        break;
    case 'S':
        buffer_add_text(out, "SIG");
        buffer_add_text(out, sigabbrev_np((int)value));
        break;
    case 'm':
        add_octal(out, (uint16_t)value);
        break;
    case 'p':
    case 's':
    case 'x':
        if (value || letter == 'x')
            add_hex(out, value);
        else
            buffer_add_text(out, "NULL");
        break;
    default:
        syscall_flags_add(out, letter, (uint32_t)value);
    }
}

/* The mode after open's flags is left-over bits unless a file is made. */
static bool is_unused_mode(const struct syscall_event *event, size_t i)
{
    const char *letters = event->call->signature;
    return i > 0 && letters[i] == 'm' && letters[i - 1] == 'O' && !letters[i + 1] &&
           !(event->arguments[i - 1] & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY)));
}

static void add_arguments(struct buffer *out, const struct syscall_event *event, bool json)
{
    const char *letters = event->call->signature;
    size_t strings = 0;
    for (size_t i = 0; letters[i] && !is_unused_mode(event, i); i++) {
        if (i)
            add_separator(out, json);
        struct syscall_text text = {0};
        if (strings < ARRAY_SIZE(event->strings) && (letters[i] == 's' || (event->executed && strings == 1)))
            text = event->strings[strings++];

        if (text.size && letters[i] == 's') {
            add_string(out, text.bytes, text.size - 1, json);
        } else if (text.size) {
            add_string_list(out, text, json);
        } else if (!add_number(out, letters[i], event->arguments[i], event->call->compat)) {
            buffer_add(out, "\"", json);
            add_word(out, letters[i], event->arguments[i]);
            buffer_add(out, "\"", json);
        }
    }
}

static void add_result(struct buffer *out, const struct syscall_event *event)
{
    int error = error_of(event);
    if (event->unfinished) {
        buffer_add_char(out, '?');
    } else if (error) {
        buffer_add_text(out, "-1 ");
        add_error_name(out, error);
        const char *meaning = strerrordesc_np(error);
        if (meaning) {
            buffer_add_text(out, " (");
            buffer_add_text(out, meaning);
            buffer_add_char(out, ')');
        }
    } else if (event->call->returns_address) {
        add_hex(out, (uint64_t)event->result);
    } else {
        column_add_signed(out, event->result);
    }
}

void syscall_print_text(struct buffer *out, const struct syscall_event *event, uint64_t origin_ns)
{
    column_add_fixed(out, (event->time_ns - MIN(origin_ns, event->time_ns)) / NS_PER_US, 1000, 6);
    buffer_add_text(out, " (");
    column_add_fixed(out, event->duration_ns / NS_PER_US, 1000, 2);
    buffer_add_text(out, " ms): ");
    text_add_printable(out, event->comm, strnlen(event->comm, COMM_SIZE));
    buffer_add_char(out, '/');
    buffer_add_decimal(out, event->tid);
    buffer_add_char(out, ' ');
    buffer_add_text(out, event->call->name);
    buffer_add_char(out, '(');
    add_arguments(out, event, false);
    buffer_add_text(out, ") = ");
    add_result(out, event);
    buffer_add_char(out, '\n');
}

void syscall_print_json(struct buffer *out, const struct syscall_event *event)
{
    buffer_add_text(out, "{\"timeNs\":");
    buffer_add_decimal(out, event->time_ns);
    buffer_add_text(out, ",\"durationNs\":");
    buffer_add_decimal(out, event->duration_ns);
    buffer_add_text(out, ",\"pid\":");
    buffer_add_decimal(out, event->pid);
    buffer_add_text(out, ",\"tid\":");
    buffer_add_decimal(out, event->tid);
    buffer_add_text(out, ",\"comm\":");
    text_add_json_bytes(out, event->comm, strnlen(event->comm, COMM_SIZE));
    buffer_add_text(out, ",\"name\":\"");
    buffer_add_text(out, event->call->name);
    buffer_add_text(out, "\",\"args\":[");
    add_arguments(out, event, true);
    buffer_add_text(out, "],\"result\":");
    if (event->unfinished) {
        buffer_add_text(out, "null");
    } else if (error_of(event)) {
        buffer_add_text(out, "-1,\"errno\":\"");
        add_error_name(out, error_of(event));
        buffer_add_char(out, '"');
    } else {
        column_add_signed(out, event->result);
    }
    buffer_add_text(out, "}\n");
}
