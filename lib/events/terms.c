#include "lib/events/terms.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <string.h>

#include "lib/base/units.h"
#include "lib/events/catalog.h"
#include "lib/events/vendor.h"

#define TERMS_MAX 64

struct term {
    const char *key, *value; /* `value` is NULL if there is no "=" */
    bool used;
};

struct job {
    struct host *host;
    const struct pmu *pmu; /* NULL for software events and tracepoints, which have no formats */
    struct evspec *event;
    struct perf_event_attr *attr;
    struct term terms[TERMS_MAX];
    size_t n_terms;
    struct reason *reason;
};

static const char *const common_terms[] = {"config", "config1", "config2", "name", "period", "freq"};

char *terms_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = strchr(text, '\0'); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

char *terms_next(char **list)
{
    while (**list) {
        char *start = *list, *end = start;
        for (bool quoted = false; *end && (quoted || *end != ','); end++)
            quoted ^= *end == '\'';
        *list = end + (*end == ',');
        *end = '\0';
        start = terms_trim(start);
        if (*start)
            return start;
    }
    return NULL;
}

static struct term split_term(char *text)
{
    char *value = strchr(text, '=');
    if (value)
        *value++ = '\0';
    return (struct term){terms_trim(text), value ? terms_trim(value) : NULL};
}

void terms_set_generic(const struct host *host, const struct pmu *core, const struct generic_event *generic,
                       struct perf_event_attr *attr)
{
    bool hybrid = host->n_cores > 1, raw = generic->type == PERF_TYPE_RAW;
    attr->type = raw && (hybrid || !core->core) ? core->type : generic->type;
    attr->config = generic->config | (hybrid && !raw ? (uint64_t)core->type << PERF_PMU_TYPE_SHIFT : 0);
}

static __u64 *config_field(struct perf_event_attr *attr, const char *name)
{
    return strcasecmp(name, "config") == 0    ? &attr->config
           : strcasecmp(name, "config1") == 0 ? &attr->config1
           : strcasecmp(name, "config2") == 0 ? &attr->config2
                                              : NULL;
}

/* A format is "config:0-7,32-35": the value's bits are dealt out from the lowest. */
static int set_format(struct job *job, const char *key, char *format, uint64_t value)
{
    __u64 *field = config_field(job->attr, strsep(&format, ":"));
    struct cpulist bits;
    if (!field || !format || cpulist_parse(format, &bits, NULL) < 0 || cpulist_next(&bits, 64) >= 0)
        return reason_set(job->reason, -EOPNOTSUPP, "the term \"%s\" has a format that perfd cannot set",
                          key);
    unsigned width = cpulist_count(&bits);
    if (width < 64 && value >> width)
        return reason_set(job->reason, -ERANGE, "\"%s\" can be at most %#llx", key, (1ULL << width) - 1);
    CPULIST_FOREACH (bit, &bits) {
        *field = (*field & ~(1ULL << bit)) | (value & 1) << bit;
        value >>= 1;
    }
    return 0;
}

static int set_text(char **field, const char *text, struct reason *reason)
{
    size_t size = text ? strlen(text) : 0, quotes = size >= 2 && text[0] == '\'' && text[size - 1] == '\'';
    if (size == 2 * quotes)
        return reason_set(reason, -EINVAL, "a name is empty");
    free(*field);
    *field = strndup(text + quotes, size - 2 * quotes);
    return *field ? 0 : -ENOMEM;
}

static int unknown_term(struct job *job, const char *key)
{
    struct nearest nearest = {key};
    if (job->pmu) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s/format", job->host->devices, job->pmu->name);
        AUTO(listing_release) struct listing formats = {0};
        listing_read(AT_FDCWD, path, &formats);
        for (size_t i = 0; i < formats.size; i++)
            nearest_offer(&nearest, formats.entries[i]->d_name);
        catalog_walk_aliases(job->host, job->pmu, nearest_visit, &nearest);
    }
    for (size_t i = 0; i < ARRAY_SIZE(common_terms); i++)
        nearest_offer(&nearest, common_terms[i]);
    return reason_set(job->reason, -ENOENT, "there is no term \"%.100s\"; the nearest is \"%s\"", key,
                      nearest.name);
}

static int set_term(struct job *job, const struct term *term)
{
    if (term->key[0] == '@')
        return set_text(&job->event->sink, term->key + 1, job->reason);
    if (strcasecmp(term->key, "name") == 0)
        return set_text(&job->event->name, term->value, job->reason);

    bool frequency = strcasecmp(term->key, "freq") == 0;
    bool sampling = frequency || strcasecmp(term->key, "period") == 0;
    __u64 *field = sampling ? &job->attr->sample_period : config_field(job->attr, term->key);
    AUTO(freep) char *format = NULL;
    if (!field && (!job->pmu || host_read_pmu(job->host, job->pmu, "format", term->key, "", &format) < 0))
        return unknown_term(job, term->key);

    uint64_t value = 1;
    int r = term->value ? units_parse_number(term->value, &value, job->reason) : 0;
    if (r < 0)
        return r;
    if (!field)
        return set_format(job, term->key, format, value);
    *field = value;
    if (sampling)
        job->attr->freq = frequency;
    return 0;
}

static bool has_term(const struct job *job, const char *key)
{
    for (size_t i = 0; i < job->n_terms; i++)
        if (strcasecmp(job->terms[i].key, key) == 0)
            return true;
    return false;
}

/* These return 1 if the name was theirs. */
static int set_alias(struct job *job, const char *name)
{
    AUTO(freep) char *definition = NULL;
    AUTO(freep) char *unit = NULL;
    AUTO(freep) char *scale = NULL;
    if (strchr(name, '.') || host_read_pmu(job->host, job->pmu, "events", name, "", &definition) < 0)
        return 0;
    for (char *rest = definition, *text; (text = terms_next(&rest));) {
        struct term term = split_term(text);
        if (has_term(job, term.key))
            continue;
        if (term.value && strcmp(term.value, "?") == 0)
            return reason_set(job->reason, -EINVAL, "\"%s\" needs a value for \"%s\"", name, term.key);
        int r = set_term(job, &term);
        if (r < 0)
            return r;
    }
    if (host_read_pmu(job->host, job->pmu, "events", name, ".unit", &unit) == 0)
        snprintf(job->event->unit, sizeof job->event->unit, "%s", unit);
    if (host_read_pmu(job->host, job->pmu, "events", name, ".scale", &scale) == 0) {
        /* strtod() would follow the locale. */
        locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL);
        if (!plain)
            return -ENOMEM;
        job->event->scale = strtod_l(scale, NULL, plain);
        freelocale(plain);
    }
    return 1;
}

static int set_generic(struct job *job, const char *name)
{
    struct generic_event generic;
    if (!generic_find(name, &generic) || generic.type == PERF_TYPE_SOFTWARE ||
        (!job->pmu->core && generic.type != PERF_TYPE_RAW))
        return 0;
    terms_set_generic(job->host, job->pmu, &generic, job->attr);
    return 1;
}

static int set_vendor(struct job *job, const char *name)
{
    size_t capacity = job->host->n_pmus;
    AUTO(freep) struct perf_event_attr *attrs = calloc(capacity, sizeof *attrs);
    if (!attrs || !host_vendor(job->host))
        return 0;
    for (int i = vendor_encode(job->host->vendor, name, attrs, capacity, NULL); i-- > 0;)
        if (host_pmu_has_type(job->host, job->pmu, attrs[i].type)) {
            job->attr->config = attrs[i].config;
            job->attr->config1 = attrs[i].config1;
            job->attr->config2 = attrs[i].config2;
            return 1;
        }
    return 0;
}

/* A term may name a whole event: as NAME, or as event=NAME. */
static int set_named_event(struct job *job, struct term *term)
{
    const char *name = term->value ?: term->key;
    if (term->value && (strcasecmp(term->key, "event") != 0 || !isalpha((unsigned char)*name)))
        return 0;
    AUTO(freep) char *format = NULL;
    if (*name == '@' || host_read_pmu(job->host, job->pmu, "format", name, "", &format) == 0)
        return 0;
    term->key = "";
    int r = set_alias(job, name) ?: set_generic(job, name) ?: set_vendor(job, name);
    term->used = r > 0;
    return r ?: unknown_term(job, name);
}

int terms_apply(struct host *host, struct evspec *event, struct evspec_pmu *target, const char *terms,
                struct reason *reason)
{
    struct job job = {host, host_find_pmu(host, target->name), event, &target->attr, .reason = reason};
    AUTO(freep) char *copy = strdup(terms);
    if (!copy)
        return -ENOMEM;
    for (char *rest = copy, *text; (text = terms_next(&rest));) {
        if (job.n_terms == TERMS_MAX)
            return reason_set(reason, -E2BIG, "an event can have at most %d terms", TERMS_MAX);
        job.terms[job.n_terms++] = split_term(text);
    }

    /* Named events go first, so that the other terms refine them wherever they stand. */
    int r = 0;
    for (size_t i = 0; r >= 0 && job.pmu && i < job.n_terms; i++)
        r = set_named_event(&job, &job.terms[i]);
    for (size_t i = 0; r >= 0 && i < job.n_terms; i++)
        r = job.terms[i].used ? 0 : set_term(&job, &job.terms[i]);
    return MIN(r, 0);
}
