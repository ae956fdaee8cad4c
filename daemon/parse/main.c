/*
 * perfd-parse: answers the daemon's questions about workloads' files. A crash here costs one file's symbols.
 */
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "daemon/parse/confine.h"
#include "lib/base/file.h"
#include "lib/symbols/demangle.h"
#include "lib/symbols/listings.h"
#include "lib/symbols/parse.h"
#include "lib/unwind/cfi.h"

#define OPEN_FILES 32
#define TABLE_CPU_S 2

struct open_file {
    uint64_t id;
    struct image *image;
    struct cfi *cfi;
};

struct parser {
    struct open_file files[OPEN_FILES];
    size_t next_victim;
    struct symtab kernel;
};

struct question {
    struct parse_request request;
    uint64_t *offsets;
    int fds[2];
};

static void question_release(struct question *question)
{
    free(question->offsets);
    closep(&question->fds[0]);
    closep(&question->fds[1]);
}

static int receive(struct question *question)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof question->fds)];
    } control;
    struct iovec piece = {&question->request, sizeof question->request};
    struct msghdr message = {
        .msg_iov = &piece, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    if (recvmsg(STDIN_FILENO, &message, MSG_WAITALL) != sizeof question->request)
        return -EPIPE;
    if (CMSG_FIRSTHDR(&message))
        memcpy(question->fds, CMSG_DATA(&control.header),
               MIN(control.header.cmsg_len - CMSG_LEN(0), sizeof question->fds));

    size_t size = question->request.n_offsets * sizeof *question->offsets;
    question->offsets = calloc(question->request.n_offsets + 1, sizeof *question->offsets);
    if (!question->offsets)
        return -ENOMEM;
    return size == 0 || recv(STDIN_FILENO, question->offsets, size, MSG_WAITALL) == (ssize_t)size ? 0
                                                                                                  : -EPIPE;
}

static void close_file(struct open_file *file)
{
    cfi_free(file->cfi);
    image_free(file->image);
    *file = (struct open_file){0};
}

static int open_file(struct parser *parser, const struct question *question, struct open_file **found)
{
    for (*found = parser->files; *found < parser->files + OPEN_FILES; ++*found)
        if ((*found)->cfi && (*found)->id == question->request.file)
            return 0;
    struct open_file *file = *found = &parser->files[parser->next_victim++ % OPEN_FILES];
    close_file(file);
    file->id = question->request.file;
    int r = image_open(question->fds[0], &file->image, NULL);
    return r < 0 ? r : cfi_open(file->image, &file->cfi);
}

static void name_by_address(const struct image *image, uint64_t start, struct buffer *out)
{
    if (start == image_entry(image))
        buffer_add_text(out, "_start");
    else
        buffer_printf(out, PARSE_UNNAMED "%" PRIx64, start);
}

static int name_in_file(struct open_file *file, const struct question *question, struct buffer *out)
{
    int r =
        image_load_symbols_at(file->image, question->fds[1], question->offsets, question->request.n_offsets);
    for (size_t i = 0; r == 0 && i < question->request.n_offsets; i++) {
        const char *name = image_symbol(file->image, question->offsets[i], NULL);
        uint64_t start;
        if (name)
            demangle(out, name);
        else if (cfi_function(file->cfi, question->offsets[i], &start))
            name_by_address(file->image, start, out);
        buffer_add_char(out, '\0');
    }
    /* These are the last questions about the file for a while, and its symbols may fill many pages. */
    close_file(file);
    return r;
}

static int answer_from_file(struct parser *parser, const struct question *question, struct buffer *out)
{
    struct open_file *file;
    int r = open_file(parser, question, &file);
    if (r < 0)
        return r;
    if (question->request.operation == PARSE_ELF_NAMES)
        return name_in_file(file, question, out);
    if (question->request.operation == PARSE_BUILD_ID) {
        buffer_add(out, image_build_id(file->image), sizeof(struct build_id));
        return 0;
    }
    struct unwind_table table;
    /* Damaged rules can keep libdw busy, while other files' stacks wait. The signal ends this process. */
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = TABLE_CPU_S}, NULL);
    cfi_table(file->cfi, question->offsets[0], &table);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    buffer_add(out, &table, sizeof table);
    return 0;
}

static int name_in_listing(struct symtab *table, int (*read_listing)(int fd, struct symtab *table),
                           const struct question *question, struct buffer *out)
{
    if (question->fds[0] >= 0) {
        symtab_release(table);
        int r = read_listing(question->fds[0], table);
        if (r < 0) {
            symtab_release(table);
            return r;
        }
    }
    for (size_t i = 0; i < question->request.n_offsets; i++) {
        const struct symbol *symbol = symtab_find(table, question->offsets[i]);
        if (symbol)
            demangle(out, symtab_name(table, symbol));
        buffer_add_char(out, '\0');
    }
    return 0;
}

static int answer(struct parser *parser, const struct question *question, struct buffer *out)
{
    AUTO(symtab_release) struct symtab jit = {0};
    switch (question->request.operation) {
    case PARSE_JIT_NAMES:
        return name_in_listing(&jit, jitmap_read, question, out);
    case PARSE_KERNEL_NAMES:
        return name_in_listing(&parser->kernel, kallsyms_read, question, out);
    case PARSE_RELEASE:
        for (size_t i = 0; i < OPEN_FILES; i++)
            close_file(&parser->files[i]);
        return 0;
    default:
        return answer_from_file(parser, question, out);
    }
}

static int serve_one(struct parser *parser)
{
    AUTO(question_release) struct question question = {.fds = {-1, -1}};
    int r = receive(&question);
    if (r < 0)
        return r;
    AUTO(buffer_release) struct buffer out = {0};
    struct parse_reply reply = {0};
    buffer_add(&out, &reply, sizeof reply);
    reply.error = answer(parser, &question, &out);
    if (out.failed || out.size > PARSE_REPLY_MAX)
        reply.error = -ENOMEM;
    if (reply.error < 0)
        return file_write_all(STDIN_FILENO, &reply, sizeof reply);
    reply.size = out.size - sizeof reply;
    memcpy(out.data, &reply, sizeof reply);
    return file_write_all(STDIN_FILENO, out.data, out.size);
}

int main(void)
{
    /* The first reply says whether it is safe to send files. */
    struct parse_reply greeting = {.error = confine()};
    int r = file_write_all(STDIN_FILENO, &greeting, sizeof greeting);
    struct parser parser = {0};
    while (r == 0 && greeting.error == 0)
        r = serve_one(&parser);
    /* Exit handlers would run into the system call filter. */
    _exit(r == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
}
