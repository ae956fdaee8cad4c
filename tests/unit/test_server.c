/* The server and the client on a real socket, in one thread, with an interface made for the purpose. */

#include <sys/stat.h>

#include "cli/client.h"
#include "daemon/socket/server.h"
#include "tests/unit/unit.h"

#define PIECE 50000

struct rig {
    char folder[32], path[48];
    struct event_base *base;
    struct server *server;
    struct call *waiting;
    unsigned echoes, cancels;
};

struct flood {
    struct rig *rig;
    struct call *call;
    int pieces;
};

static void echo(struct call *call, struct json_object *parameters, void *context)
{
    ((struct rig *)context)->echoes++;
    call_reply(call, REPLY_LAST, json_object_get(parameters));
}

static void count_cancel(void *context)
{
    ((struct rig *)context)->cancels++;
}

static void wait_for_test(struct call *call, struct json_object *parameters, void *context)
{
    ((struct rig *)context)->waiting = call;
    call_set_hooks(call, &(struct call_hooks){count_cancel, NULL, context});
}

static void list_inodes(struct call *call, struct json_object *parameters, void *context)
{
    struct buffer *out = call_begin_reply(call, REPLY_LAST);
    buffer_add_text(out, "{\"inodes\":[0");
    for (unsigned i = 0;; i++) {
        AUTO(closep) int fd = call_take_fd(call, i);
        struct stat status;
        if (fstat(fd, &status) < 0)
            break;
        buffer_printf(out, ",%lu", status.st_ino);
    }
    buffer_add_text(out, "]}");
    call_end_reply(call);
}

static void flood_on(void *context)
{
    struct flood *flood = context;
    while (flood->pieces-- > 0) {
        memset(buffer_reserve(call_output(flood->call), PIECE), 'a' + flood->pieces % 26, PIECE);
        call_output(flood->call)->size += PIECE;
        if (!call_flush(flood->call))
            return;
    }
    buffer_add_text(call_output(flood->call), "\"}");
    call_end_reply(flood->call);
    free(flood);
}

static void flood_cancelled(void *context)
{
    ((struct flood *)context)->rig->cancels++;
    free(context);
}

static void flood_begin(struct call *call, struct json_object *parameters, void *context)
{
    struct flood *flood = malloc(sizeof *flood);
    *flood = (struct flood){context, call, 100};
    call_set_hooks(call, &(struct call_hooks){flood_cancelled, flood_on, flood});
    call_set_held_bytes(call, 10 << 20);
    buffer_add_text(call_begin_reply(call, REPLY_LAST), "{\"text\":\"");
    flood_on(flood);
}

static void give_up(struct call *call, struct json_object *parameters, void *context)
{
    buffer_add_text(call_begin_reply(call, REPLY_LAST), "{\"half\":");
    call_fail(call, -ENOSPC, "no room for \xff: %m");
}

static int set_up(void **state)
{
    static const struct method methods[] = {
        {"Echo", echo},         {"Wait", wait_for_test}, {"Inodes", list_inodes},
        {"Flood", flood_begin}, {"GiveUp", give_up},     {0},
    };
    static const struct interface interface = {
        "io.test",
        "interface io.test\n"
        "type Tree (name: string, below: ?[]Tree) # recursive\n"
        "method Echo(n: ?int, x: ?float, tree: ?Tree, mode: ?(on, off), flags: ?[string]bool) -> ()\n"
        "method Wait() -> ()\nmethod Inodes() -> (inodes: []int)\n"
        "method Flood() -> (text: string)\nmethod GiveUp() -> ()\n",
        methods,
    };
    struct rig *rig = *state = calloc(1, sizeof *rig);
    snprintf(rig->folder, sizeof rig->folder, "/tmp/perfd-XXXXXX");
    snprintf(rig->path, sizeof rig->path, "%s/socket", mkdtemp(rig->folder));
    setenv("PERFD_SOCKET", rig->path, 1);
    rig->base = event_base_new();
    return server_new(rig->base, &rig->server) || server_add_interface(rig->server, &interface, rig) ||
           server_claim(rig->server, rig->path, NULL) || server_listen(rig->server, NULL);
}

static int tear_down(void **state)
{
    AUTO(freep) struct rig *rig = *state;
    server_free(rig->server);
    event_base_free(rig->base);
    return rmdir(rig->folder);
}

static void turn(struct rig *rig, unsigned times)
{
    while (times-- > 0)
        event_base_loop(rig->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

static struct client *connected(void)
{
    struct client *client = NULL;
    assert_int_equal(client_connect(&client, NULL), 0);
    return client;
}

static void ask(struct client *client, const char *method, const char *parameters)
{
    assert_int_equal(
        client_send(client, &(struct client_request){method, json_tokener_parse(parameters), true}, NULL), 0);
}

/* The reply's parameters, or the reason for its failure. */
static const char *answer(struct rig *rig, struct client *client, int expected)
{
    static struct reason reason;
    for (unsigned i = 0; !client_ready(client); i++) {
        assert_true(i < 10000);
        turn(rig, 1);
    }
    const char *text = reason.text;
    size_t size;
    assert_int_equal(client_receive_raw(client, &text, &size, &reason), expected);
    return text;
}

static void send_bytes(struct client *client, const char *bytes, size_t size, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    memcpy(control, &(struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}, sizeof(struct cmsghdr));
    memcpy(control + CMSG_LEN(0), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = fd < 0 ? 0 : sizeof control};
    assert_int_equal(sendmsg(client_fd(client), &message, 0), size);
}

static void parameters_are_checked(void **state)
{
    static const char *const cases[][2] = {
        {"{\"n\":1.5}", "\"n\""},
        {"{\"m\":1}", "\"m\""},
        {"{\"mode\":\"auto\"}", "\"mode\""},
        {"{\"flags\":{\"a\":1}}", "\"flags\""},
        {"{\"tree\":{\"name\":\"a\",\"below\":[{}]}}", "\"tree\""},
        {"{\"tree\":{\"name\":\"a\",\"below\":[null]}}", "\"tree\""},
    };
    AUTO(client_freep) struct client *client = connected();
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        ask(client, "io.test.Echo", cases[i][0]);
        assert_non_null(strstr(answer(*state, client, -EINVAL), cases[i][1]));
    }
    ask(client, "io.test.Echo",
        "{\"n\":null,\"x\":2,\"mode\":\"on\",\"tree\":{\"name\":\"a\",\"below\":null}}");
    assert_string_equal(answer(*state, client, 0), "{\"x\":2,\"mode\":\"on\",\"tree\":{\"name\":\"a\"}}");
}

static void faulty_descriptions_are_refused(void **state)
{
    static const char *const descriptions[] = {
        "interface io.other method A() -> ()",
        "interface io.bad method B() -> ()",
        "interface io.bad method A(a: Missing) -> ()",
        "interface io.bad method A(a: int, b) -> ()",
        "interface io.bad method A(a: int, a: int) -> ()",
        "interface io.bad method A()",
    };
    static const struct method methods[] = {{"A", echo}, {0}};
    for (size_t i = 0; i < ARRAY_SIZE(descriptions); i++)
        assert_int_equal(server_add_interface(((struct rig *)*state)->server,
                                              &(struct interface){"io.bad", descriptions[i], methods}, NULL),
                         -EINVAL);
}

static void replies_keep_their_order(void **state)
{
    static const char oneway[] = "{\"method\":\"io.test.Echo\",\"oneway\":true}";
    struct rig *rig = *state;
    AUTO(client_freep) struct client *client = connected();
    ask(client, "io.test.Wait", "{}");
    send_bytes(client, oneway, sizeof oneway, -1);
    ask(client, "io.test.Echo", "{\"n\":2}");
    shutdown(client_fd(client), SHUT_WR);
    turn(rig, 10);
    assert_int_equal(rig->echoes, 0);

    call_reply(rig->waiting, REPLY_CONTINUES, NULL);
    call_reply(rig->waiting, REPLY_LAST, NULL);
    assert_string_equal(answer(rig, client, 1), "{}");
    assert_string_equal(answer(rig, client, 0), "{}");
    assert_string_equal(answer(rig, client, 0), "{\"n\":2}");
    answer(rig, client, -ECONNRESET);
    assert_int_equal(rig->echoes, 2);
    assert_int_equal(rig->cancels, 0);
}

static void closing_cancels(void **state)
{
    struct rig *rig = *state;
    struct client *waiting = connected(), *flooded = connected();
    ask(waiting, "io.test.Wait", "{}");
    ask(flooded, "io.test.Flood", "{}");
    shutdown(client_fd(waiting), SHUT_WR);
    turn(rig, 10);
    assert_int_equal(rig->cancels, 0);
    client_free(waiting);
    client_free(flooded);
    turn(rig, 10);
    assert_int_equal(rig->cancels, 2);
    assert_int_equal(server_connections(rig->server), 0);
}

static void a_failure_replaces_a_begun_reply(void **state)
{
    AUTO(client_freep) struct client *client = connected();
    ask(client, "io.test.GiveUp", "{}");
    assert_string_equal(answer(*state, client, -ENOSPC), "no room for \uFFFDff: No space left on device");
}

/* However requests are cut into writes, and writes joined into reads. */
static void fds_stay_with_their_request(void **state)
{
    static const char request[] = "{\"method\":\"io.test.Inodes\"}";
    if (geteuid() != 0) {
        print_message("only root and admins can pass fds\n");
        skip();
    }
    AUTO(client_freep) struct client *client = connected();
    uint64_t seed = 1;
    for (unsigned round = 0; round < 50; round++) {
        char expected[10][64];
        for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
            AUTO(closep) int fd = random_below(&seed, 2) ? socket(AF_UNIX, SOCK_STREAM, 0) : -1;
            struct stat status;
            if (fstat(fd, &status) == 0)
                snprintf(expected[i], sizeof expected[i], "{\"inodes\":[0,%lu]}", status.st_ino);
            else
                snprintf(expected[i], sizeof expected[i], "{\"inodes\":[0]}");
            size_t cut = 1 + random_below(&seed, sizeof request - 1);
            bool early = random_below(&seed, 2);
            send_bytes(client, request, cut, early ? fd : -1);
            turn(*state, random_below(&seed, 4) == 0);
            send_bytes(client, request + cut, sizeof request - cut, early ? -1 : fd);
        }
        for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
            assert_string_equal(answer(*state, client, 0), expected[i]);
    }
}

static void the_longest_stalled_are_dropped(void **state)
{
    struct rig *rig = *state;
    struct client *clients[10];
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        ask(clients[i] = connected(), "io.test.Flood", "{}");
        turn(rig, 5);
    }
    assert_int_equal(rig->cancels, 4); /* six times 10 MiB fit */
    assert_int_equal(server_dropped_connections(rig->server), 4);
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        const char *text = answer(rig, clients[i], i < 4 ? -ECONNRESET : 0);
        for (int piece = 0; i >= 4 && piece < 100; piece++) {
            char letter[] = {(char)('a' + (99 - piece) % 26), 0};
            assert_int_equal(strspn(text + strlen("{\"text\":\"") + piece * PIECE, letter), PIECE);
        }
        client_free(clients[i]);
    }
}

static void a_claim_keeps_others_out(void **state)
{
    struct rig *rig = *state;
    char path[64];
    snprintf(path, sizeof path, "%s2", rig->path);
    struct server *first = NULL, *second = NULL;
    assert_int_equal(server_new(rig->base, &first) | server_new(rig->base, &second), 0);
    assert_int_equal(server_claim(first, path, NULL), 0);
    assert_int_equal(server_claim(second, path, NULL), -EADDRINUSE);
    server_free(second);
    assert_int_equal(access(path, F_OK), 0);
    server_free(first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(parameters_are_checked, set_up, tear_down),
        cmocka_unit_test_setup_teardown(faulty_descriptions_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(replies_keep_their_order, set_up, tear_down),
        cmocka_unit_test_setup_teardown(closing_cancels, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_failure_replaces_a_begun_reply, set_up, tear_down),
        cmocka_unit_test_setup_teardown(fds_stay_with_their_request, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_longest_stalled_are_dropped, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_claim_keeps_others_out, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
