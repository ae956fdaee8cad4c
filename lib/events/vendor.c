#include "lib/events/vendor.h"

#include <ctype.h>
#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <string.h>

#define NAME_SIZE 512

struct vendor {
    void *library;
    __typeof__(pfm_initialize) *initialize;
    __typeof__(pfm_terminate) *terminate;
    __typeof__(pfm_strerror) *strerror;
    __typeof__(pfm_get_os_event_encoding) *get_os_event_encoding;
    __typeof__(pfm_get_pmu_info) *get_pmu_info;
    __typeof__(pfm_get_event_info) *get_event_info;
    __typeof__(pfm_get_event_attr_info) *get_event_attr_info;
    __typeof__(pfm_get_event_next) *get_event_next;
};

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

#define BIND(vendor, function) ((vendor)->function = dlsym((vendor)->library, "pfm_" #function))

struct vendor *vendor_open(void)
{
    struct vendor *vendor = calloc(1, sizeof *vendor);
    if (!vendor)
        return NULL;
    pthread_mutex_lock(&library_lock);
    vendor->library = dlopen("libpfm.so.4", RTLD_NOW);
    if (vendor->library && BIND(vendor, initialize) && BIND(vendor, terminate) && BIND(vendor, strerror) &&
        BIND(vendor, get_os_event_encoding) && BIND(vendor, get_pmu_info) && BIND(vendor, get_event_info) &&
        BIND(vendor, get_event_attr_info) && BIND(vendor, get_event_next) &&
        vendor->initialize() == PFM_SUCCESS)
        return vendor;
    vendor_close(vendor);
    return NULL;
}

void vendor_close(struct vendor *vendor)
{
    if (!vendor)
        return;
    if (vendor->terminate)
        vendor->terminate();
    if (vendor->library)
        dlclose(vendor->library);
    pthread_mutex_unlock(&library_lock);
    free(vendor);
}

/* Steps through the tables of processors. libpfm's own copy of perf's generic names is left out. */
static bool next_table(struct vendor *vendor, int *position, pfm_pmu_info_t *table)
{
    while (*position < PFM_PMU_MAX) {
        *table = (pfm_pmu_info_t){.size = sizeof *table};
        if (vendor->get_pmu_info((pfm_pmu_t)(*position)++, table) == PFM_SUCCESS &&
            table->type != PFM_PMU_TYPE_OS_GENERIC)
            return true;
    }
    return false;
}

static bool next_event(struct vendor *vendor, int *index, pfm_event_info_t *event)
{
    *event = (pfm_event_info_t){.size = sizeof *event};
    if (*index < 0 || vendor->get_event_info(*index, PFM_OS_NONE, event) != PFM_SUCCESS)
        return false;
    *index = vendor->get_event_next(*index);
    return true;
}

static bool table_has(struct vendor *vendor, const pfm_pmu_info_t *table, const char *name)
{
    size_t size = strcspn(name, ".:");
    pfm_event_info_t event;
    for (int index = table->first_event; next_event(vendor, &index, &event);)
        if (strncasecmp(event.name, name, size) == 0 && !event.name[size])
            return true;
    return false;
}

static int encode(struct vendor *vendor, const char *table, const char *name, struct perf_event_attr *attr)
{
    char qualified[NAME_SIZE];
    if (snprintf(qualified, sizeof qualified, "%s::%s", table, name) >= NAME_SIZE)
        return PFM_ERR_NOTFOUND;
    struct perf_event_attr encoded = {0};
    pfm_perf_encode_arg_t argument = {.attr = &encoded, .size = sizeof argument};
    int r = vendor->get_os_event_encoding(qualified, PFM_PLM0 | PFM_PLM3 | PFM_PLMH, PFM_OS_PERF_EVENT,
                                          &argument);
    *attr = (struct perf_event_attr){.type = encoded.type,
                                     .config = encoded.config,
                                     .config1 = encoded.config1,
                                     .config2 = encoded.config2,
                                     .exclude_user = encoded.exclude_user,
                                     .exclude_kernel = encoded.exclude_kernel};
    return r;
}

static bool has_type(const struct perf_event_attr *attrs, size_t size, uint32_t type)
{
    for (size_t i = 0; i < size; i++)
        if (attrs[i].type == type)
            return true;
    return false;
}

/* "skl::inst_retired" asks for one table. Returns the event's name, or NULL if it asks for another. */
static const char *name_in_table(const char *name, const pfm_pmu_info_t *table)
{
    const char *mark = strstr(name, "::");
    if (!mark)
        return name;
    size_t size = (size_t)(mark - name);
    return strncasecmp(name, table->name, size) == 0 && !table->name[size] ? mark + 2 : NULL;
}

int vendor_encode(struct vendor *vendor, const char *name, struct perf_event_attr *attrs, size_t capacity,
                  struct reason *reason)
{
    size_t found = 0;
    int failure = PFM_ERR_NOTFOUND;
    pfm_pmu_info_t table;
    for (int position = 0; found < capacity && next_table(vendor, &position, &table);) {
        const char *event = name_in_table(name, &table);
        if (!table.is_present || !event)
            continue;
        int r = encode(vendor, table.name, event, &attrs[found]);
        if (r == PFM_SUCCESS)
            found += !has_type(attrs, found, attrs[found].type);
        else if (r != PFM_ERR_NOTFOUND)
            failure = r;
    }
    if (found > 0)
        return (int)found;
    if (failure != PFM_ERR_NOTFOUND)
        return reason_set(reason, -EINVAL, "%s", vendor->strerror(failure));

    for (int position = 0; next_table(vendor, &position, &table);) {
        const char *event = name_in_table(name, &table);
        if (event && table_has(vendor, &table, event))
            return reason_set(reason, -ENODEV, "it is an event of other hardware, such as %s", table.desc);
    }
    return -ENOENT;
}

struct visitor {
    int (*visit)(void *context, const char *name, const char *description);
    void *context;
};

static int visit_name(const struct visitor *visitor, const char *event, const char *mask,
                      const char *description)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s%s%s", event, mask ? "." : "", mask ?: "");
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return visitor->visit(visitor->context, name, description ?: "");
}

static int visit_event(struct vendor *vendor, const pfm_event_info_t *event, const struct visitor *visitor)
{
    bool has_masks = false;
    for (int i = 0; i < event->nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof mask};
        if (vendor->get_event_attr_info(event->idx, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        has_masks = true;
        int r = visit_name(visitor, event->name, mask.name, mask.desc);
        if (r != 0)
            return r;
    }
    return has_masks ? 0 : visit_name(visitor, event->name, NULL, event->desc);
}

int vendor_walk(struct vendor *vendor, int (*visit)(void *context, const char *name, const char *description),
                void *context)
{
    int r = 0;
    pfm_pmu_info_t table;
    pfm_event_info_t event;
    for (int position = 0; r == 0 && next_table(vendor, &position, &table);)
        for (int index = table.first_event; r == 0 && table.is_present && next_event(vendor, &index, &event);)
            r = visit_event(vendor, &event, &(struct visitor){visit, context});
    return r;
}
