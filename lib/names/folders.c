#include "lib/names/folders.h"

#include <limits.h>

#include "lib/base/text.h"
#include "lib/varlink/message.h"

#define HEX "0123456789abcdef"

static int make_record(const char *key, const char *container, const char *pod, const char *namespace,
                       struct name_record **record)
{
    const char *bytes[] = {container, pod, namespace};
    size_t offsets[ARRAY_SIZE(bytes)];
    AUTO(buffer_release) struct buffer text = {0};
    for (size_t i = 0; i < ARRAY_SIZE(bytes); i++) {
        if (bytes[i] && (!bytes[i][0] || strlen(bytes[i]) > NAME_MAX))
            return -EINVAL;
        offsets[i] = text.size;
        text_from_bytes(&text, bytes[i] ?: "", strlen(bytes[i] ?: ""));
        buffer_add_char(&text, '\0');
    }
    struct name_record *made = text.failed ? NULL : calloc(1, sizeof *made + text.size);
    if (!made)
        return -ENOMEM;
    snprintf(made->key, sizeof made->key, "%s", key);
    memcpy(made->text, text.data, text.size);
    made->container = container ? made->text + offsets[0] : NULL;
    made->pod = pod ? made->text + offsets[1] : NULL;
    made->namespace = namespace ? made->text + offsets[2] : NULL;
    *record = made;
    return 0;
}

/* Kubernetes allows no underscore in the names of pods and namespaces. */
static bool split(const char *file_name, char copy[static NAME_MAX + 1], char *parts[static 3])
{
    if (!memccpy(copy, file_name, '\0', NAME_MAX + 1))
        return false;
    parts[2] = copy;
    parts[0] = strsep(&parts[2], "_");
    parts[1] = strsep(&parts[2], "_");
    return parts[2];
}

int name_record_from_pod(const char *file_name, struct name_record **record)
{
    char copy[NAME_MAX + 1], *parts[3];
    if (!split(file_name, copy, parts))
        return -EINVAL;
    size_t size = strspn(parts[2], HEX "-");
    if (size == 0 || size > POD_UID_SIZE || parts[2][size])
        return -EINVAL;
    return make_record(parts[2], NULL, parts[1], parts[0], record);
}

int name_record_from_log(const char *file_name, struct name_record **record)
{
    char copy[NAME_MAX + 1], *parts[3];
    char *id = split(file_name, copy, parts) ? strrchr(parts[2], '-') : NULL;
    if (!id || strspn(id + 1, HEX) != CONTAINER_ID_SIZE || strcmp(id + 1 + CONTAINER_ID_SIZE, ".log") != 0)
        return -EINVAL;
    *id++ = '\0';
    id[CONTAINER_ID_SIZE] = '\0';
    return make_record(id, parts[2], parts[0], parts[1], record);
}

int name_record_from_docker(const char *id, const char *config, struct name_record **record)
{
    if (strspn(id, HEX) != CONTAINER_ID_SIZE || id[CONTAINER_ID_SIZE])
        return -EINVAL;
    AUTO(json_object_putp) struct json_object *root = json_tokener_parse(config);
    struct json_object *name = json_object_object_get(root, "Name");
    if (!json_object_is_type(name, json_type_string))
        return -EINVAL;
    const char *text = json_object_get_string(name);
    return make_record(id, text + (*text == '/'), NULL, NULL, record);
}

void name_record_write(const struct name_record *record, struct buffer *out)
{
    const char *texts[] = {record->key, record->container, record->pod, record->namespace};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        text_to_bytes(out, texts[i] ?: "");
        buffer_add_char(out, '\0');
    }
}

int name_record_read(const char **at, const char *end, struct name_record **record)
{
    const char *texts[4];
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        const char *nul = memchr(*at, '\0', (size_t)(end - *at));
        if (!nul)
            return -EINVAL;
        texts[i] = **at ? *at : NULL;
        *at = nul + 1;
    }
    return texts[0] ? make_record(texts[0], texts[1], texts[2], texts[3], record) : -EINVAL;
}
