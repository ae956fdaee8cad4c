#pragma once

#include <netinet/in.h>

#include "lib/base/reason.h"

union http_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* "127.0.0.1:9770", "[::1]:9770", "localhost:9770", or ":9770" for every address. Looks no name up. */
int http_address_parse(const char *text, union http_address *address, struct reason *reason);

/* A listening, non-blocking socket. */
int http_address_listen(const char *text, struct reason *reason);
