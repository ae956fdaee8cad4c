#include "lib/trace/threads.h"

#include <fcntl.h>

#include "lib/base/basics.h"
#include "lib/base/text.h"

/* Past this, the oldest is forgotten. */
#define THREADS_MAX 32768

static struct thread **recent_slot(struct threads *threads, int32_t key)
{
    return &threads->recent[(uint32_t)key % ARRAY_SIZE(threads->recent)];
}

void threads_rename(struct threads *threads, struct thread *thread, const char *comm)
{
    struct buffer *name = &threads->scratch;
    name->size = 0;
    (threads->json ? text_add_json_bytes : text_add_printable)(name, comm, strnlen(comm, THREAD_NAME_SIZE));
    const char *text = buffer_string(name) ?: "null";
    int tid = MAX(thread->key, 0);
    int size = threads->json
                   ? snprintf(thread->label, sizeof thread->label, ",\"tid\":%d,\"comm\":%s", tid, text)
                   : snprintf(thread->label, sizeof thread->label, "%16s-%-7d [", text, tid);
    thread->label_size = MIN((size_t)size, sizeof thread->label - 1);
}

static void name_from_procfs(struct threads *threads, struct thread *thread)
{
    char path[32], comm[THREAD_NAME_SIZE + 1];
    snprintf(path, sizeof path, "/proc/%d/comm", thread->key);
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, comm, sizeof comm);
    if (size > 0)
        comm[size - 1] = '\0';
    threads_rename(threads, thread, size > 0 ? comm : thread->key < 0 ? "<idle>" : "<...>");
}

static struct thread *add(struct threads *threads, int32_t key, const char *comm)
{
    if (map_size(&threads->by_key) >= THREADS_MAX) {
        struct thread *oldest = map_value(threads->by_key.head);
        *recent_slot(threads, oldest->key) = NULL;
        free(map_remove(&threads->by_key, &oldest->key, sizeof key));
    }
    AUTO(freep) struct thread *thread = calloc(1, sizeof *thread);
    if (!thread || map_put(&threads->by_key, &key, sizeof key, thread) < 0)
        return NULL;
    thread->key = key;
    if (comm)
        threads_rename(threads, thread, comm);
    else
        name_from_procfs(threads, thread);
    return TAKE(thread);
}

struct thread *threads_find(struct threads *threads, int32_t tid, int cpu, const char *comm)
{
    /* Every CPU has an idle thread, and all have the number 0. */
    int32_t key = tid > 0 ? tid : -1 - cpu;
    struct thread **slot = recent_slot(threads, key);
    if (!*slot || (*slot)->key != key)
        *slot = map_get(&threads->by_key, &key, sizeof key) ?: add(threads, key, comm);
    return *slot;
}

void threads_release(struct threads *threads)
{
    map_clear(&threads->by_key, free);
    buffer_release(&threads->scratch);
}
