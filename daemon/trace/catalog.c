/* The list of the functions that the kernel can trace. */

#include <fnmatch.h>

#include "daemon/trace/instance.h"
#include "daemon/trace/methods.h"
#include "daemon/trace/session.h"
#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/events/tracefs.h"

#define CATALOG_FILE "available_filter_functions"
#define CATALOG_SIZE_MAX (12U << 20)

struct catalog {
    struct work work;
    struct call *call; /* NULL once the client has gone */
    const char **globs;
    struct buffer names; /* as the items of a JSON array */
    int error;
    struct reason reason;
};

static bool is_wanted(const char **globs, const char *name)
{
    for (const char **glob = globs; *glob; glob++)
        if (fnmatch(*glob, name, 0) == 0)
            return true;
    return !*globs;
}

static int read_names(struct catalog *catalog)
{
    AUTO(closep) int root = tracefs_root_open(false, &catalog->reason);
    if (root < 0)
        return root;
    AUTO(buffer_release) struct buffer text = {0};
    int error = file_read(root, CATALOG_FILE, CATALOG_SIZE_MAX, &text);
    for (char *rest = text.data, *line; !error && (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " "); /* its module follows */
        if (!*name || strncmp(name, "__ftrace_invalid", 16) == 0 || !is_wanted(catalog->globs, name))
            continue;
        buffer_add(&catalog->names, ",", catalog->names.size > 0);
        text_add_json_bytes(&catalog->names, name, strlen(name));
    }
    if (!error && !buffer_string(&catalog->names))
        error = -ENOMEM;
    return error ? instance_explain(error, CATALOG_FILE, &catalog->reason) : 0;
}

static void run(void *context)
{
    struct catalog *catalog = context;
    catalog->error = read_names(catalog);
}

static void done(void *context)
{
    struct catalog *catalog = context;
    if (catalog->call && catalog->error) {
        call_fail(catalog->call, catalog->error, "%s", catalog->reason.text);
    } else if (catalog->call) {
        buffer_printf(call_begin_reply(catalog->call, REPLY_LAST), "{\"functions\":[%s]}",
                      catalog->names.data);
        call_end_reply(catalog->call);
    }
    buffer_release(&catalog->names);
    free(catalog->globs);
    free(catalog);
}

static void cancelled(void *context)
{
    ((struct catalog *)context)->call = NULL;
}

void catalog_list(struct call *call, struct json_object *parameters, void *daemon)
{
    AUTO(freep) struct catalog *catalog = calloc(1, sizeof *catalog);
    if (!catalog || !(catalog->globs = session_strings(parameters, "globs"))) {
        call_fail(call, -ENOMEM, "%m");
        return;
    }
    catalog->call = call;
    catalog->work = (struct work){run, done, catalog};
    call_set_hooks(call, &(struct call_hooks){.cancelled = cancelled, .context = catalog});
    workers_submit(((struct daemon *)daemon)->workers, &TAKE(catalog)->work);
}
