/* The input is a cgroup's path or a runtime's file, and then, after a newline, a pattern. */

#include <assert.h>

#include "lib/base/text.h"
#include "lib/names/filter.h"
#include "lib/names/folders.h"
#include "lib/varlink/message.h"
#include "tests/fuzz/fuzzer.h"

#define ANY_ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void try_records(const char *bytes)
{
    AUTO(freep) struct name_record *pod = NULL;
    AUTO(freep) struct name_record *log = NULL;
    AUTO(freep) struct name_record *docker = NULL;
    if (name_record_from_pod(bytes, &pod) == 0)
        assert(strstr(bytes, pod->key) && *pod->pod && *pod->namespace);
    if (name_record_from_log(bytes, &log) == 0)
        assert(strlen(log->key) == CONTAINER_ID_SIZE && *log->container);
    if (name_record_from_docker(ANY_ID, bytes, &docker) == 0)
        assert(*docker->container);
}

static bool selects(const char *list, const char *pattern, const char *path, const struct path_names *found)
{
    AUTO(json_object_putp) struct json_object *parameters = json_object_new_object();
    json_object_object_add(parameters, list, json_object_new_array());
    json_object_array_add(json_object_object_get(parameters, list), json_object_new_string(pattern));
    AUTO(names_filter_freep) struct names_filter *filter = NULL;
    names_filter_new(parameters, &filter, NULL);
    return names_filter_matches(
        filter, path,
        &(struct cgroup_names){found->unit, found->slice, found->container_id, .pod_uid = found->pod_uid});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(freep) char *bytes = strndup((const char *)data, size);
    char *pattern = bytes;
    try_records(strsep(&pattern, "\n"));

    AUTO(buffer_release) struct buffer text = {0};
    text_from_bytes(&text, bytes, strlen(bytes));
    const char *path = buffer_string(&text);
    struct path_names found;
    names_from_path(path, &found);
    assert(strstr(path, found.unit) && strstr(path, found.container_id));
    assert(!found.unit[0] || found.slice[0]);

    /* Whatever a name holds, it selects its own cgroup. */
    assert(selects("units", found.unit, path, &found) && selects("pods", found.pod_uid, path, &found));
    selects("cgroups", pattern ?: "", path, &found);
    selects("units", pattern ?: "", path, &found);
    return 0;
}
