#include <ctype.h>
#include <string.h>

#include "lib/names/names.h"

#define STATIC_POD_UID_SIZE 32

struct part {
    const char *text;
    size_t size;
};

static bool cut_suffix(struct part *part, const char *suffix)
{
    size_t size = strlen(suffix);
    if (part->size <= size || memcmp(part->text + part->size - size, suffix, size) != 0)
        return false;
    part->size -= size;
    return true;
}

static bool has_suffix(struct part part, const char *suffix)
{
    return cut_suffix(&part, suffix);
}

static bool is_hex(char digit)
{
    return isdigit((unsigned char)digit) || (digit >= 'a' && digit <= 'f');
}

static bool all_hex(const char *text, size_t size)
{
    while (size > 0 && is_hex(text[size - 1]))
        size--;
    return size == 0;
}

/* The kernel allows longer names than systemd does. */
static void copy_unit(char out[static 256], struct part part)
{
    size_t escape = part.text[0] == '_'; /* systemd's guard against clashes with the kernel's own files */
    if (part.size - escape < 256)
        *(char *)mempcpy(out, part.text + escape, part.size - escape) = '\0';
}

static void find_unit(struct part part, struct path_names *names)
{
    static const char *const types[] = {".service", ".scope", ".socket", ".mount", ".swap"};
    if (has_suffix(part, ".slice"))
        copy_unit(names->slice, part);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (has_suffix(part, types[i]))
            copy_unit(names->unit, part);
    if (names->unit[0] && !names->slice[0])
        memcpy(names->slice, "-.slice", sizeof "-.slice");
}

/* CID, RUNTIME-CID, RUNTIME-CID.scope or SLICE:RUNTIME:CID. conmon is a container's monitor. */
static void find_container(struct part part, struct path_names *names)
{
    cut_suffix(&part, ".scope");
    if (part.size < CONTAINER_ID_SIZE)
        return;
    part.size -= CONTAINER_ID_SIZE;
    const char *id = part.text + part.size;
    if (all_hex(id, CONTAINER_ID_SIZE) && (part.size == 0 || id[-1] == '-' || id[-1] == ':') &&
        !has_suffix(part, "conmon-"))
        memcpy(names->container_id, id, CONTAINER_ID_SIZE);
}

static bool take_uid(struct part part, size_t size, struct path_names *names)
{
    size_t marker = strlen("pod");
    if (part.size < size + marker)
        return false;
    const char *digits = part.text + part.size - size, *start = digits - marker;
    if (memcmp(start, "pod", marker) != 0 || (start > part.text && start[-1] != '-'))
        return false;
    char uid[POD_UID_SIZE + 1] = "";
    for (size_t i = 0; i < size; i++) {
        bool dash = size == POD_UID_SIZE && (i == 8 || i == 13 || i == 18 || i == 23);
        if (dash ? digits[i] != '-' && digits[i] != '_' : !is_hex(digits[i]))
            return false;
        uid[i] = dash ? '-' : digits[i];
    }
    memcpy(names->pod_uid, uid, sizeof uid);
    return true;
}

/* podUID, PARENT-podUID.slice or PARENT-podUID.slice:RUNTIME:CID. */
static bool find_pod(struct part part, struct path_names *names)
{
    const char *colon = memchr(part.text, ':', part.size);
    if (colon)
        part.size = (size_t)(colon - part.text);
    cut_suffix(&part, ".slice");
    return take_uid(part, POD_UID_SIZE, names) || take_uid(part, STATIC_POD_UID_SIZE, names);
}

void names_from_path(const char *path, struct path_names *names)
{
    *names = (struct path_names){0};
    for (struct part part = {path, 0}; *(part.text += strspn(part.text, "/")); part.text += part.size) {
        part.size = strcspn(part.text, "/");
        /* Below a unit is its own business, as for systemd. Of nested runtimes the innermost counts. */
        if (!names->unit[0])
            find_unit(part, names);
        if (find_pod(part, names))
            memset(names->container_id, 0, sizeof names->container_id);
        find_container(part, names);
    }
}
