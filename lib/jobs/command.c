#include "lib/jobs/command.h"

#include <ctype.h>
#include <string.h>

#include "lib/base/basics.h"

static const char *const verbs[] = {
    [CONTROL_ENABLE] = "enable", [CONTROL_DISABLE] = "disable", [CONTROL_SNAPSHOT] = "snapshot",
    [CONTROL_EVLIST] = "evlist", [CONTROL_STOP] = "stop",       [CONTROL_PING] = "ping",
};

static struct control_command with_argument(enum control_verb verb, const char *rest)
{
    if (!*rest || verb == CONTROL_SNAPSHOT || verb == CONTROL_STOP || verb == CONTROL_PING)
        return (struct control_command){verb};
    const char *argument = rest + strspn(rest, " \t");
    bool known_option = !strcmp(argument, "-v") || !strcmp(argument, "-g") || !strcmp(argument, "-F");
    if (argument == rest || (verb == CONTROL_EVLIST && !known_option))
        return (struct control_command){CONTROL_MALFORMED};
    return (struct control_command){verb, argument};
}

bool control_parser_feed(struct control_parser *parser, char byte, struct control_command *command)
{
    if (byte != '\n' && byte != '\0') {
        if (parser->size + 1 < sizeof parser->line)
            parser->line[parser->size++] = byte;
        else
            parser->overlong = true;
        return false;
    }

    size_t size = parser->overlong ? 0 : parser->size;
    parser->size = 0;
    parser->overlong = false;
    while (size > 0 && isspace((unsigned char)parser->line[size - 1]))
        size--;
    parser->line[size] = '\0';
    const char *line = parser->line + strspn(parser->line, " \t");
    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
        if (strncmp(line, verbs[i], strlen(verbs[i])) == 0) {
            *command = with_argument(i, line + strlen(verbs[i]));
            return true;
        }
    return false;
}

bool control_parser_flush(struct control_parser *parser, struct control_command *command)
{
    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
        if (parser->size == strlen(verbs[i]) && memcmp(parser->line, verbs[i], parser->size) == 0)
            return control_parser_feed(parser, '\n', command);
    return false;
}
