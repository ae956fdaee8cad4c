/* The syntax of a list: commas, {groups}, /terms/ and :modifiers. */

#include "lib/events/evlist.h"

#include <ctype.h>

#include "lib/base/buffer.h"
#include "lib/events/modifiers.h"
#include "lib/events/resolve.h"
#include "lib/events/terms.h"

#define EVENT_TEXT_MAX 1024

struct parser {
    struct host host;
    struct evlist list;
    struct reason *reason;
};

struct event_text {
    char *name, *terms;
    const char *modifiers;
    bool colon; /* before the modifiers */
};

void evlist_release(struct evlist *list)
{
    for (size_t i = 0; i < list->n_events; i++) {
        struct evspec *event = &list->events[i];
        free(event->name);
        free(event->tracepoint);
        free(event->sink);
        free(event->unavailable);
        free(event->pmus);
    }
    free(list->events);
    *list = (struct evlist){0};
}

static void parser_release(struct parser *parser)
{
    evlist_release(&parser->list);
    host_release(&parser->host);
}

static bool are_modifiers(const char *text)
{
    return !text[strspn(text, MODIFIER_LETTERS)];
}

/* The first of `stops` that is not among terms, or else the end. The slash in mem:0x1000/4 opens none. */
static char *find_outside_terms(char *text, const char *stops)
{
    bool in_terms = false, quoted = false;
    for (; *text; text++) {
        if (in_terms) {
            quoted ^= *text == '\'';
            in_terms = quoted || *text != '/';
        } else if (*text != '/' || !isdigit((unsigned char)text[1])) {
            if (strchr(stops, *text))
                break;
            in_terms = *text == '/';
        }
    }
    return text;
}

static int split_event(char *text, struct event_text *parts, struct reason *reason)
{
    *parts = (struct event_text){.name = text, .modifiers = ""};
    char *opening = find_outside_terms(text, "/");
    if (*opening) {
        char *closing = strrchr(text, '/');
        if (closing == opening)
            return reason_set(reason, -EINVAL, "the closing \"/\" is missing");
        *opening = *closing = '\0';
        parts->terms = opening + 1;
        parts->colon = closing[1] == ':';
        parts->modifiers = terms_trim(closing + 1 + parts->colon);
        if (!are_modifiers(parts->modifiers))
            return reason_set(reason, -EINVAL, "the modifiers are " MODIFIER_LETTERS);
    } else {
        char *colon = strrchr(text, ':');
        if (colon && colon > text && colon[-1] != ':' && are_modifiers(terms_trim(colon + 1))) {
            *colon = '\0';
            parts->modifiers = terms_trim(colon + 1);
            parts->colon = *parts->modifiers != '\0';
        }
    }
    parts->name = terms_trim(text);
    return *parts->name ? 0 : reason_set(reason, -EINVAL, "its name is missing");
}

static int name_event(struct evspec *event, const struct event_text *parts)
{
    struct buffer name = {0};
    if (event->tracepoint) {
        size_t slash = strcspn(event->tracepoint, "/");
        buffer_printf(&name, "%.*s:%s", (int)slash, event->tracepoint, event->tracepoint + slash + 1);
    } else
        buffer_add_text(&name, parts->name);
    if (parts->terms)
        buffer_printf(&name, "/%s/", parts->terms);
    buffer_printf(&name, "%s%s", parts->colon ? ":" : "", parts->modifiers);
    event->name = buffer_take(&name);
    return event->name ? 0 : -ENOMEM;
}

/* `leader` is SIZE_MAX outside a group. */
static int add_event(struct parser *parser, char *text, size_t leader, const char *group_modifiers)
{
    if (strlen(text) > EVENT_TEXT_MAX)
        return reason_set(parser->reason, -E2BIG, "it is longer than %d bytes", EVENT_TEXT_MAX);
    size_t first = parser->list.n_events;
    struct event_text parts;
    int r = split_event(text, &parts, parser->reason);
    r = r ?: resolve_event(&parser->host, parts.name, parts.terms, &parser->list, parser->reason);
    for (size_t i = first; r == 0 && i < parser->list.n_events; i++) {
        struct evspec *event = &parser->list.events[i];
        event->leader = MIN(leader, i);
        r = modifiers_apply(event, event->leader == i, parts.modifiers, group_modifiers, parser->reason);
        if (r == 0 && !event->name)
            r = name_event(event, &parts);
    }
    return r;
}

static int parse_event(struct parser *parser, char *text, size_t leader, const char *group_modifiers)
{
    text = terms_trim(text);
    if (!*text)
        return 0;
    char typed[128];
    snprintf(typed, sizeof typed, "%s", text);
    parser->reason->text[0] = '\0';
    int r = add_event(parser, text, leader, group_modifiers);
    if (r < 0 && !parser->reason->text[0])
        reason_format(parser->reason, r, "%m");
    return r < 0 ? reason_set(parser->reason, r, "event \"%s\": %s", typed, parser->reason->text) : 0;
}

/* Ends the item at `end`, and returns what follows it. */
static char *cut_at(char *end)
{
    char *rest = end + (*end != '\0');
    *end = '\0';
    return rest;
}

/* `*rest` follows the opening brace. */
static int parse_group(struct parser *parser, char **rest)
{
    char *members = *rest, *closing = find_outside_terms(members, "{}");
    if (*closing != '}')
        return reason_set(parser->reason, -EINVAL,
                          *closing ? "groups cannot be nested" : "a group lacks its \"}\"");
    char *modifiers = cut_at(closing);
    *rest = cut_at(strchrnul(modifiers, ','));
    modifiers = terms_trim(modifiers);
    if (*modifiers && (*modifiers++ != ':' || !are_modifiers(modifiers)))
        return reason_set(parser->reason, -EINVAL,
                          "after a group comes a comma, or a colon and modifiers from " MODIFIER_LETTERS);

    size_t leader = parser->list.n_events;
    while (*members) {
        char *member = members;
        members = cut_at(find_outside_terms(members, ","));
        int r = parse_event(parser, member, leader, modifiers);
        if (r < 0)
            return r;
    }
    return parser->list.n_events > leader ? 0 : reason_set(parser->reason, -EINVAL, "a group is empty");
}

static int parse_list(struct parser *parser, char *rest)
{
    int r = 0;
    while (r == 0 && *rest) {
        char *item = rest, *end = find_outside_terms(rest, ",{}");
        char stop = *end;
        rest = cut_at(end);
        if (stop == '}')
            return reason_set(parser->reason, -EINVAL, "a \"}\" closes no group");
        /* perf lets a group have a name, but a missing comma is likelier, and would drop an event. */
        if (stop == '{' && *terms_trim(item))
            return reason_set(parser->reason, -EINVAL, "a comma is missing after \"%.100s\"",
                              terms_trim(item));
        r = stop == '{' ? parse_group(parser, &rest) : parse_event(parser, item, SIZE_MAX, "");
    }
    return r;
}

int evlist_parse_at(struct evlist *list, const char *devices, const char *text, struct reason *reason)
{
    if (strlen(text) > EVLIST_TEXT_MAX)
        return reason_set(reason, -E2BIG, "a list of events can be at most %d bytes long", EVLIST_TEXT_MAX);
    struct reason unwanted;
    AUTO(parser_release) struct parser parser = {.host.devices = devices, .reason = reason ?: &unwanted};
    AUTO(freep) char *copy = strdup(text);
    int r = copy ? parse_list(&parser, copy) : reason_set(reason, -ENOMEM, "%m");
    if (r < 0)
        return r;
    if (parser.list.n_events == 0)
        return reason_set(reason, -EINVAL, "the list of events is empty");

    size_t before = list->n_events;
    struct evspec *events = reallocarray(list->events, before + parser.list.n_events, sizeof *events);
    if (!events)
        return reason_set(reason, -ENOMEM, "%m");
    for (size_t i = 0; i < parser.list.n_events; i++) {
        events[before + i] = parser.list.events[i];
        events[before + i].leader += before;
    }
    *list = (struct evlist){events, before + parser.list.n_events};
    parser.list.n_events = 0;
    return 0;
}

int evlist_parse(struct evlist *list, const char *text, struct reason *reason)
{
    return evlist_parse_at(list, HOST_DEVICES, text, reason);
}

const struct evspec_pmu *evspec_pmu_of(const struct evspec *spec, int cpu)
{
    for (size_t i = 0; i < spec->n_pmus; i++)
        if (spec->pmus[i].all_cpus || cpulist_has(&spec->pmus[i].cpus, cpu))
            return &spec->pmus[i];
    return NULL;
}
