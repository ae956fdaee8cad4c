#include "lib/symbols/buildid.h"

#include <limits.h>

#include "lib/base/basics.h"
#include "lib/symbols/rooted.h"

struct build_id_text build_id_format(const struct build_id *id)
{
    struct build_id_text hex = {""};
    for (size_t i = 0; i < MIN(id->size, BUILD_ID_MAX); i++)
        snprintf(hex.text + 2 * i, 3, "%02x", id->bytes[i]);
    return hex;
}

int build_id_open_debug(const struct build_id *id, int root_fd, const char *directory)
{
    if (id->size < 2)
        return -ENOENT;
    struct build_id_text hex = build_id_format(id);
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/.build-id/%.2s/%s.debug", directory, hex.text, hex.text + 2) >=
        (int)sizeof path)
        return -ENAMETOOLONG;
    AUTO(closep) int found = rooted_find(root_fd, path);
    return found < 0 ? found : rooted_open(found);
}
