/* Whatever came before, the line after a newline is understood. */

#include <stdlib.h>
#include <string.h>

#include "lib/jobs/command.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct control_parser parser = {0};
    struct control_command command;
    for (size_t i = 0; i < size; i++) {
        bool complete = data[i] == 0xff ? control_parser_flush(&parser, &command)
                                        : control_parser_feed(&parser, (char)data[i], &command);
        if (complete && command.argument &&
            (!*command.argument || strlen(command.argument) >= CONTROL_LINE_MAX))
            abort();
    }
    for (const char *at = "\nping"; *at; at++)
        control_parser_feed(&parser, *at, &command);
    if (!control_parser_feed(&parser, '\n', &command) || command.verb != CONTROL_PING)
        abort();
    return 0;
}
