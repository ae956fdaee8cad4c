#include "lib/base/libexec.h"

#include <libgen.h>
#include <limits.h>

#include "lib/base/basics.h"

char *libexec_path(const char *name)
{
    /* Not realpath(), which fails once the program's file has been replaced. */
    char self[PATH_MAX] = {0}, *path;
    if (readlink("/proc/self/exe", self, sizeof self - 1) > 0 &&
        asprintf(&path, "%s/libexec/%s", dirname(self), name) >= 0) {
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return asprintf(&path, PKGLIBEXECDIR "/%s", name) < 0 ? NULL : path;
}
