#include "cli/client.h"
#include "cli/commands.h"
#include "cli/usage.h"

int command_reload(int argc, char **argv)
{
    static const struct argp argp = {
        .doc = "Make the daemon re-read its configuration. A bad file changes nothing, and is reported.",
    };
    usage_parse(&argp, argc, argv, NULL);
    struct reason reason;
    if (client_ask("io.perfd.Service.Reload", NULL, NULL, &reason) < 0)
        return complain("%s", reason.text);
    return EXIT_SUCCESS;
}
