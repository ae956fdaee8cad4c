#include "lib/varlink/message.h"

#include <string.h>

int varlink_address(const char *path, struct sockaddr_un *address, struct reason *reason)
{
    size_t size = strlen(path);
    if (size == 0 || size >= sizeof address->sun_path)
        return reason_set(reason, -EINVAL, "a socket's path must have 1 to %zu bytes: \"%s\"",
                          sizeof address->sun_path - 1, path);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, size);
    return 0;
}
