#include "lib/base/libexec.h"

#include <libgen.h>

#include "lib/base/basics.h"

char *libexec_path(const char *name)
{
    AUTO(freep) char *self = realpath("/proc/self/exe", NULL);
    char *path;
    if (self && asprintf(&path, "%s/libexec/%s", dirname(self), name) >= 0) {
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return asprintf(&path, PKGLIBEXECDIR "/%s", name) < 0 ? NULL : path;
}
