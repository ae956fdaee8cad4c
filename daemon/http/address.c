#include "daemon/http/address.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <string.h>

#include "lib/base/basics.h"
#include "lib/base/units.h"

static bool parse_host(char *host, uint16_t port, union http_address *address)
{
    size_t size = strlen(host);
    if (size > 0 && (host[0] != '[' || host[size - 1] != ']')) {
        *address = (union http_address){.v4 = {AF_INET, htons(port)}};
        return inet_pton(AF_INET, strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host,
                         &address->v4.sin_addr) == 1;
    }
    *address = (union http_address){.v6 = {AF_INET6, htons(port)}};
    if (size == 0)
        return true;
    host[size - 1] = '\0';
    return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
}

int http_address_parse(const char *text, union http_address *address, struct reason *reason)
{
    const char *colon = strrchr(text, ':');
    AUTO(freep) char *host = colon ? strndup(text, (size_t)(colon - text)) : NULL;
    uint64_t port;
    if (!host || units_parse_number(colon + 1, &port, NULL) < 0 || port > UINT16_MAX ||
        !parse_host(host, (uint16_t)port, address))
        return reason_set(
            reason, -EINVAL,
            "\"%s\" is not an IP address and a port, such as 127.0.0.1:9770, [::1]:9770 or :9770", text);
    return 0;
}

static int open_socket(const union http_address *address)
{
    AUTO(closep) int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool v6 = address->any.sa_family == AF_INET6;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        (v6 && setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) < 0) ||
        bind(fd, &address->any, v6 ? sizeof address->v6 : sizeof address->v4) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return negative_errno();
    return take_fd(&fd);
}

int http_address_listen(const char *text, struct reason *reason)
{
    union http_address address;
    int r = http_address_parse(text, &address, reason);
    if (r < 0)
        return r;
    r = open_socket(&address);
    if (r == -EAFNOSUPPORT && text[0] == ':')
        r = open_socket(&(union http_address){.v4 = {AF_INET, address.v6.sin6_port}});
    return r < 0 ? reason_set(reason, r, "cannot listen on %s: %m", text) : r;
}
