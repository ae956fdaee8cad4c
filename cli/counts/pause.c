/* perfctl pause and perfctl resume */

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/usage.h"

static int ask(int argc, char **argv, const char *method, const char *help)
{
    usage_parse(&(struct argp){.doc = help}, argc, argv, NULL);
    struct reason reason;
    return client_ask(method, NULL, NULL, &reason) < 0 ? complain("%s", reason.text) : EXIT_SUCCESS;
}

int command_pause(int argc, char **argv)
{
    return ask(
        argc, argv, "io.perfd.Pause",
        "Release the hardware counters for other tools, until \"perfctl resume\". Software events go on "
        "counting, and the pause shows as unmeasured.");
}

int command_resume(int argc, char **argv)
{
    return ask(argc, argv, "io.perfd.Resume", "Take the hardware counters again after \"perfctl pause\".");
}
