/* The names that the kubelet and Docker leave on disk. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/names/names.h"

/* One pod or container. The strings are valid UTF-8 or NULL, and lie in the same block: free() it. */
struct name_record {
    char key[CONTAINER_ID_SIZE + 1]; /* a container's id, or a pod's UID */
    const char *container, *pod, *namespace;
    char text[];
};

/* These give -EINVAL for what has another form. */

/* From NAMESPACE_POD_UID, a folder in /var/log/pods. */
int name_record_from_pod(const char *file_name, struct name_record **record);

/* From POD_NAMESPACE_CONTAINER-CID.log, a link in /var/log/containers. */
int name_record_from_log(const char *file_name, struct name_record **record);

/* From the text of CID/config.v2.json. It holds secrets too; only the name is taken. */
int name_record_from_docker(const char *id, const char *config, struct name_record **record);

/* Appends a record for name_record_read(). */
void name_record_write(const struct name_record *record, struct buffer *out);

/* Reads the record at `*at`, and moves past it. */
int name_record_read(const char **at, const char *end, struct name_record **record);
