/* The input arrives on a socket in pieces, and each request in it is parsed and checked. */

#include "daemon/socket/inbox.h"
#include "lib/varlink/idl.h"
#include "lib/varlink/request.h"
#include "tests/fuzz/fuzzer.h"

static const char description[] = "interface io.fuzz\n"
                                  "type Tree (name: string, below: ?[]Tree)\n"
                                  "method Call(n: ?int, x: ?float, tree: ?Tree, mode: ?(on, off), flags: "
                                  "?[string]bool, any: ?object) -> ()\n";

static void check_requests(struct inbox *inbox, const struct idl *idl)
{
    const char *text;
    size_t size;
    struct passed_fds fds;
    for (int r; (r = inbox_next(inbox, &text, &size, &fds)) != 0;) {
        AUTO(request_release) struct request request = {0};
        AUTO(idl_freep) struct idl *described = NULL;
        struct reason reason;
        if (r < 0)
            continue;
        if (request_parse(text, size, &request, &reason) == 0)
            idl_check(idl, "Call", request.parameters);
        else
            idl_parse(text, &described, &reason);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(idl_freep) struct idl *idl = NULL;
    AUTO(inbox_release) struct inbox inbox = {0};
    int pair[2];
    if (idl_parse(description, &idl, NULL) < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0)
        abort();
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = MIN(size - at, data[at] + 1U);
        if (write(pair[0], data + at, piece) < 0 || inbox_read(&inbox, pair[1], true) != (int)piece)
            abort();
        check_requests(&inbox, idl);
        inbox_shrink(&inbox);
    }
    close(pair[0]);
    close(pair[1]);
    return 0;
}
