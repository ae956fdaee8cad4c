#include "daemon/profile/kernel_types.h"

#include <bpf/libbpf.h>
#include <sys/mman.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "lib/base/map.h"

DEFINE_CLEANUP(struct btf *, btf__free)
DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)

struct copy {
    const struct btf *from;
    struct btf *to;
    int *ids; /* in `to`, by those in `from`; 0 until copied */
};

static int copy_type(struct copy *copy, uint32_t id);

/* Adding a type moves the others, so a reference is kept as an offset into its type. */
static int copy_reference(struct copy *copy, uint32_t id, const uint32_t *reference)
{
    int target = copy_type(copy, *reference);
    if (target < 0)
        return target;
    ptrdiff_t offset = (const char *)reference - (const char *)btf__type_by_id(copy->from, id);
    memcpy((char *)btf__type_by_id(copy->to, copy->ids[id]) + offset, &target, sizeof target);
    return 0;
}

/* With all that it contains, but not what it points to. Returns the new id. */
static int copy_type(struct copy *copy, uint32_t id)
{
    if (id == 0 || copy->ids[id])
        return copy->ids[id];
    const struct btf_type *type = btf__type_by_id(copy->from, id);
    if (btf_is_mod(type) || btf_is_typedef(type))
        return copy_type(copy, type->type);
    copy->ids[id] = btf_is_ptr(type) ? btf__add_ptr(copy->to, 0) : btf__add_type(copy->to, copy->from, type);
    int r = copy->ids[id];
    if (r >= 0 && btf_is_array(type))
        r = copy_reference(copy, id, &btf_array(type)->type)
                ?: copy_reference(copy, id, &btf_array(type)->index_type);
    for (int i = 0; r >= 0 && btf_is_composite(type) && i < btf_vlen(type); i++)
        r = copy_reference(copy, id, &btf_members(type)[i].type);
    return r < 0 ? r : copy->ids[id];
}

/* The name that CO-RE matches a struct or an enum by. Its size is 0 for other types. */
static const char *match_name(const struct btf *btf, uint32_t id, size_t *size)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    const char *name =
        btf_is_struct(type) || btf_is_any_enum(type) ? btf__name_by_offset(btf, type->name_off) : "";
    const char *flavour = strstr(name, "___");
    *size = flavour ? (size_t)(flavour - name) : strlen(name);
    return name;
}

static int copy_named(struct copy *copy, const struct btf *wanted)
{
    struct map names = {0};
    size_t size;
    int r = 0;
    for (uint32_t id = 1; r >= 0 && id < btf__type_cnt(wanted); id++) {
        const char *name = match_name(wanted, id, &size);
        r = size ? map_put(&names, name, size, copy) : 0;
    }
    for (uint32_t id = 1; r >= 0 && id < btf__type_cnt(copy->from); id++) {
        const char *name = match_name(copy->from, id, &size);
        r = size && map_get(&names, name, size) ? copy_type(copy, id) : 0;
    }
    map_clear(&names, NULL);
    return MIN(r, 0);
}

static int cut_out(const void *bytes, size_t size, struct btf **btf)
{
    AUTO(bpf_object__closep) struct bpf_object *object = bpf_object__open_mem(bytes, size, NULL);
    AUTO(btf__freep) struct btf *kernel = object ? btf__load_vmlinux_btf() : NULL;
    AUTO(btf__freep) struct btf *part = kernel ? btf__new_empty() : NULL;
    AUTO(freep) int *ids = part ? calloc(btf__type_cnt(kernel), sizeof *ids) : NULL;
    int r = ids ? copy_named(&(struct copy){kernel, part, ids}, bpf_object__btf(object)) : negative_errno();
    if (r == 0)
        *btf = TAKE(part);
    return r;
}

static int write_types(const struct btf *btf)
{
    uint32_t size;
    const void *bytes = btf__raw_data(btf, &size);
    AUTO(closep) int fd = bytes ? memfd_create("btf", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return negative_errno();
    return file_write_all(fd, bytes, size) ?: take_fd(&fd);
}

int kernel_types_open(struct kernel_types *types, const void *object, size_t size)
{
    pthread_mutex_lock(&types->lock);
    int r = types->btf ? 0 : cut_out(object, size, &types->btf);
    if (r == 0)
        r = write_types(types->btf);
    pthread_mutex_unlock(&types->lock);
    return r;
}

void kernel_types_release(struct kernel_types *types)
{
    btf__free(TAKE(types->btf));
}
