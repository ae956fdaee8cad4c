/* Whole lines from one fd to another, however the reads split them. */

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "lib/base/basics.h"
#include "lib/trace/lines.h"
#include "tests/unit/unit.h"

#define READ_SIZE 64

static int file_holding(const char *bytes, size_t size)
{
    int fd = memfd_create("lines", MFD_CLOEXEC);
    assert_int_equal(pwrite(fd, bytes, size, 0), size);
    return fd;
}

/* Each write arrives as a packet of its own. */
static void take_writes(int socket, struct buffer *received)
{
    for (ssize_t size; (size = recv(socket, buffer_reserve(received, 65536), 65536, MSG_DONTWAIT)) > 0;) {
        const char *piece = received->data + received->size;
        assert_int_equal(piece[size - 1], '\n');
        assert_true(size <= PIPE_BUF || memchr(piece, '\n', (size_t)size) == piece + size - 1);
        received->size += (size_t)size;
    }
}

static void write_all(struct lines *lines, int socket, struct buffer *received)
{
    for (int error = -EAGAIN; error; take_writes(socket, received)) {
        error = lines_write(lines);
        assert_true(error == 0 || error == -EAGAIN);
    }
}

static void pass_in_random_pieces(const struct buffer *text, uint64_t *seed, struct buffer *received)
{
    int input[2], output[2];
    assert_int_equal(pipe2(input, O_NONBLOCK), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, output), 0);
    AUTO(lines_release) struct lines lines = {0};
    assert_int_equal(lines_init(&lines, output[1], READ_SIZE), 0);
    for (size_t at = 0, size; at < text->size; at += size) {
        size = 1 + random_below(seed, random_below(seed, 2) ? 9 : 20000);
        size = MIN(size, text->size - at);
        assert_int_equal(write(input[1], text->data + at, size), size);
        while (lines_read(&lines, input[0]) > 0)
            write_all(&lines, output[0], received);
    }
    close(input[1]);
    assert_int_equal(lines_read(&lines, input[0]), 0);
    lines_end(&lines);
    write_all(&lines, output[0], received);
    close(input[0]);
    close(output[0]);
    close(output[1]);
}

static void test_only_whole_lines_are_written_and_the_last_needs_no_newline(void **state)
{
    for (uint64_t round = 0; round < 50; round++) {
        uint64_t seed = round;
        AUTO(buffer_release) struct buffer text = {0}, received = {0};
        for (int line = 0; line < 200; line++) {
            buffer_add(&text, "\n", line > 0);
            for (uint64_t n = random_below(&seed, random_below(&seed, 40) ? 100 : 9000); n > 0; n--)
                buffer_add_char(&text, (char)('a' + random_below(&seed, 26)));
        }
        buffer_add_text(&text, round % 2 ? "end" : "end\n");
        pass_in_random_pieces(&text, &seed, &received);
        buffer_add(&text, "\n", round % 2);
        assert_int_equal(received.size, text.size);
        assert_memory_equal(received.data, text.data, text.size);
    }
}

static void test_lines_that_fit_a_read_never_grow_the_buffer(void **state)
{
    AUTO(buffer_release) struct buffer text = {0};
    for (int line = 0; line < 5000; line++)
        buffer_printf(&text, "%*d\n", line % (READ_SIZE - 1), 1);
    AUTO(closep) int input = file_holding(text.data, text.size), output = file_holding("", 0);
    AUTO(lines_release) struct lines lines = {0};
    assert_int_equal(lines_init(&lines, output, READ_SIZE), 0);
    size_t capacity = lines.held.capacity;
    while (lines_read(&lines, input) > 0)
        assert_int_equal(lines_write(&lines), 0);
    assert_int_equal(lseek(output, 0, SEEK_END), text.size);
    assert_int_equal(lines.held.capacity, capacity);
}

static void test_an_endless_line_is_refused(void **state)
{
    AUTO(closep) int input = open("/dev/zero", O_RDONLY);
    AUTO(lines_release) struct lines lines = {0};
    assert_int_equal(lines_init(&lines, STDOUT_FILENO, READ_SIZE), 0);
    ssize_t size;
    while ((size = lines_read(&lines, input)) > 0)
        assert_true(lines.held.capacity <= 4 * (size_t)LINES_LENGTH_MAX);
    assert_int_equal(size, -EMSGSIZE);
}

static void do_nothing(int number)
{
}

static void test_a_signal_is_no_error_and_a_failed_read_is(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    AUTO(lines_release) struct lines lines = {0};
    assert_int_equal(lines_init(&lines, STDOUT_FILENO, READ_SIZE), 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    ssize_t size = lines_read(&lines, ends[0]);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    assert_int_equal(size, -EAGAIN);
    assert_int_equal(lines_read(&lines, ends[1]), -EBADF);
    close(ends[0]);
    close(ends[1]);
}

static void test_a_file_that_fills_up_ends_with_a_whole_line(void **state)
{
    AUTO(closep) int input = file_holding("one\ntwo\nthree\n", 14), output = file_holding("", 0);
    AUTO(lines_release) struct lines lines = {0};
    assert_int_equal(lines_init(&lines, output, READ_SIZE), 0);
    assert_int_equal(lines_read(&lines, input), 14);

    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){11, before.rlim_max});
    int error = lines_write(&lines);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(error, -EFBIG);
    assert_int_equal(lseek(output, 0, SEEK_END), strlen("one\ntwo\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_whole_lines_are_written_and_the_last_needs_no_newline),
        cmocka_unit_test(test_lines_that_fit_a_read_never_grow_the_buffer),
        cmocka_unit_test(test_an_endless_line_is_refused),
        cmocka_unit_test(test_a_signal_is_no_error_and_a_failed_read_is),
        cmocka_unit_test(test_a_file_that_fills_up_ends_with_a_whole_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
