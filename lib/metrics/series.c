#include "lib/metrics/series.h"

#include <fnmatch.h>

const char *const series_kind_names[SERIES_KINDS] = {"cgroup", "unit", "slice", "namespace"};

void series_quote(struct buffer *out, const char *text)
{
    buffer_add_char(out, '"');
    for (;; text++) {
        size_t plain = strcspn(text, "\\\"\n");
        buffer_add(out, text, plain);
        if (!*(text += plain))
            break;
        buffer_add(out, (char[]){'\\', *text == '\n' ? 'n' : *text}, 2);
    }
    buffer_add_char(out, '"');
}

static void series_free(void *value)
{
    struct series *series = value;
    if (!series)
        return;
    free(series->key);
    free(series->label);
    free(series->names);
    free(series->cadvisor);
    free(series->context);
    free(series->values);
    free(series);
}

static void account_free(void *value)
{
    struct account *account = value;
    cgroup_identity_unref(account->cgroup);
    free(account->charged);
    free(account);
}

void series_clear(struct series_table *table)
{
    map_clear(&table->accounts, account_free);
    for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++)
        map_clear(&table->series[kind], series_free);
    table->epoch = table->n_events = 0;
}

/*
 * Scopes, pods' slices, systemd-run's services and those made for each connection have a new name each time.
 */
static bool is_lasting(enum series_kind kind, const char *key)
{
    static const char *const transient[] = {"*.scope", "*-pod????????*.slice", "run-*", "*@[0-9]*-*"};
    for (size_t i = 0; (kind == SERIES_UNIT || kind == SERIES_SLICE) && i < ARRAY_SIZE(transient); i++)
        if (fnmatch(transient[i], key, 0) == 0)
            return false;
    return kind != SERIES_CGROUP;
}

/* One more, so that none is empty. */
static uint64_t *values_new(const struct series_table *table, size_t parts)
{
    return calloc(parts * table->n_events + 1, sizeof(uint64_t));
}

struct series *series_get(struct series_table *table, enum series_kind kind, const char *key)
{
    struct series *series = map_get(&table->series[kind], key, strlen(key));
    if (series)
        return series;
    series = malloc(sizeof *series);
    if (!series)
        return NULL;
    struct buffer label = {0};
    series_quote(&label, key);
    *series = (struct series){strdup(key), buffer_take(&label), .lasting = is_lasting(kind, key),
                              .row = UINT32_MAX, .values = values_new(table, series_parts(kind))};
    if (series->key && series->label && series->values &&
        map_put(&table->series[kind], key, strlen(key), series) == 0)
        return series;
    series_free(series);
    return NULL;
}

struct account *series_account(struct series_table *table, uint64_t id)
{
    struct account *account = map_get(&table->accounts, &id, sizeof id);
    if (account)
        return account;
    account = malloc(sizeof *account);
    if (!account)
        return NULL;
    *account = (struct account){id, .charged = values_new(table, ACCOUNT_PARTS)};
    if (account->charged && map_put(&table->accounts, &id, sizeof id, account) == 0)
        return account;
    account_free(account);
    return NULL;
}

static void feed(struct account *account, enum series_kind kind, struct series *series, uint64_t now_ns)
{
    struct series *former = account->series[kind];
    if (former == series)
        return;
    if (series)
        series->holders++;
    if (former) {
        former->holders--;
        former->released_ns = MAX(former->released_ns, account->removed_ns ?: now_ns);
        former->served = false;
    }
    account->series[kind] = series;
}

static void add_label(struct buffer *out, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_add_char(out, ',');
    buffer_add_text(out, name);
    buffer_add_char(out, '=');
    series_quote(out, value);
}

static void replace_text(char **field, struct buffer *text)
{
    free(*field);
    *field = text->size > 0 ? strndup(text->data, text->size) : NULL;
    text->size = 0;
}

static void label_names(struct series *series, const struct cgroup_names *names)
{
    AUTO(buffer_release) struct buffer text = {0};
    for (int cadvisor = 0; cadvisor <= 1; cadvisor++) {
        add_label(&text, "unit", cadvisor ? NULL : names->unit);
        add_label(&text, "slice", cadvisor ? NULL : names->slice);
        add_label(&text, "container_id", cadvisor ? NULL : names->container_id);
        add_label(&text, cadvisor && !names->pod ? "name" : "container", names->container);
        add_label(&text, "pod", names->pod);
        add_label(&text, "namespace", names->namespace);
        replace_text(cadvisor ? &series->cadvisor : &series->names, &text);
    }
}

/* The last quarter of each limit is kept for the living. */
static struct series *find_room(struct series_table *table, enum series_kind kind, const char *key,
                                bool removed)
{
    size_t max = table->options.max[kind];
    bool room = map_size(&table->series[kind]) < (removed ? max - max / 4 : max);
    return room ? series_get(table, kind, key) : map_get(&table->series[kind], key, strlen(key));
}

static void bind_visible(struct series_table *table, struct account *account, struct cgroup_identity *cgroup,
                         uint64_t now_ns)
{
    const struct cgroup_names *names = cgroup_identity_names(cgroup);
    bool news = account->cgroup != cgroup || account->names_size != names->json_size;
    if (!news && account->settled)
        return;
    /* A container's scope would only repeat its series by cgroup. */
    bool container_scope = names->unit && names->container_id && strstr(names->unit, names->container_id);
    const char *keys[SERIES_KINDS] = {cgroup->text, container_scope ? NULL : names->unit, names->slice,
                                      names->namespace};
    account->settled = true;
    for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++) {
        bool wanted = keys[kind] && table->options.max[kind] > 0;
        struct series *series = wanted ? find_room(table, kind, keys[kind], account->removed_ns) : NULL;
        account->settled &= series || !wanted;
        if (kind == SERIES_CGROUP && series && (news || !account->own))
            label_names(series, names);
        if (kind == SERIES_CGROUP)
            account->own = series;
        feed(account, kind, series, now_ns);
    }
    table->folded += !account->settled && account->cgroup != cgroup;
    account->names_size = names->json_size;
    cgroup_identity_ref(cgroup);
    cgroup_identity_unref(account->cgroup);
    account->cgroup = cgroup;
}

/* What has no series stays uncharged: it is charged when a name arrives, or else passes to the parent. */
static void charge(const struct series_table *table, struct account *account, const uint64_t *self,
                   const uint64_t *departed, const uint64_t *total)
{
    size_t n_events = table->n_events;
    for (unsigned part = 0; part < ACCOUNT_PARTS; part++) {
        bool totals = part == ACCOUNT_TOTAL;
        struct series *series = account->series[totals ? SERIES_CGROUP : part];
        if (!series || (totals && !account->own))
            continue;
        uint64_t *values = series->values + totals * n_events, *charged = account->charged + part * n_events;
        for (size_t i = 0; i < n_events; i++) {
            uint64_t count = MAX(totals && total ? total[i] : self[i] + departed[i], charged[i]);
            values[i] += count - charged[i];
            charged[i] = count;
        }
    }
}

/* The cgroup's counts now stand in the heir's `departed`, where they must not be charged again. */
static void close_account(struct series_table *table, struct account *account, struct account *heir,
                          uint64_t now_ns)
{
    for (size_t i = 0; heir && i < SERIES_KINDS * table->n_events; i++)
        heir->charged[i] += account->charged[i];
    for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++)
        feed(account, kind, NULL, now_ns);
    account_free(map_remove(&table->accounts, &account->id, sizeof account->id));
}

void series_forget(struct series_table *table, struct cgroup_identity *cgroup, uint64_t parent_id,
                   const uint64_t *self, const uint64_t *departed, bool hidden, uint64_t now_ns)
{
    struct account *account = series_account(table, cgroup->id);
    if (!account)
        return;
    account->removed_ns = account->removed_ns ?: now_ns;
    if (!hidden)
        bind_visible(table, account, cgroup, now_ns);
    charge(table, account, self, departed, NULL);
    close_account(table, account, series_account(table, parent_id), now_ns);
}

/* Those that were forgotten while no daemon ran. */
static int close_missing_accounts(struct series_table *table, const struct snapshot *snapshot)
{
    if (map_size(&table->accounts) == snapshot->n_rows)
        return 0;
    AUTO(freep) struct account **missing = calloc(map_size(&table->accounts), sizeof *missing);
    AUTO(freep) struct account **heirs = calloc(map_size(&table->accounts), sizeof *heirs);
    if (!missing || !heirs)
        return -ENOMEM;
    size_t n_missing = 0;
    for (struct map_entry *entry = table->accounts.head; entry; entry = map_next(entry)) {
        struct account *account = map_value(entry), *heir = account;
        if (account->round == table->round)
            continue;
        while (heir && heir->round != table->round)
            heir = heir->parent_id < heir->id ? map_get(&table->accounts, &heir->parent_id, sizeof heir->id)
                                              : NULL;
        missing[n_missing] = account;
        heirs[n_missing++] = heir;
    }
    for (size_t i = 0; i < n_missing; i++)
        close_account(table, missing[i], heirs[i], snapshot->monotonic_ns);
    return 0;
}

static void update_row(struct series_table *table, const struct snapshot *snapshot, struct account **accounts,
                       uint32_t index)
{
    const struct snapshot_row *row = &snapshot->rows[index];
    struct account *account = accounts[index], *parent = index > 0 ? accounts[row->parent] : NULL;
    account->removed_ns = row->removed_ns;
    account->parent_id = parent ? parent->id : 0;
    bool hidden = row->hidden && parent;
    if (hidden)
        account->own = account->settled = false;
    else
        bind_visible(table, account, row->cgroup, snapshot->monotonic_ns);
    /* A hidden cgroup counts as its parent in every way, and one past the limit only by cgroup. */
    for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++)
        if (hidden || (kind == SERIES_CGROUP && !account->own))
            feed(account, kind, parent ? parent->series[kind] : NULL, snapshot->monotonic_ns);
    if (account->own && !row->removed_ns)
        account->series[SERIES_CGROUP]->row = index;
    charge(table, account, row->self, row->departed, row->total);
}

int series_update(struct series_table *table, const struct snapshot *snapshot)
{
    int r = series_set_events(table, snapshot);
    if (r < 0)
        return r;
    table->round++;
    AUTO(freep) struct account **accounts = calloc(snapshot->n_rows, sizeof *accounts);
    if (!accounts)
        return -ENOMEM;
    for (size_t i = 0; i < snapshot->n_rows; i++) {
        accounts[i] = series_account(table, snapshot->rows[i].cgroup->id);
        if (!accounts[i])
            return -ENOMEM;
        accounts[i]->round = table->round;
    }
    r = close_missing_accounts(table, snapshot);
    for (struct map_entry *entry = table->series[SERIES_CGROUP].head; entry; entry = map_next(entry))
        ((struct series *)map_value(entry))->row = UINT32_MAX;
    for (uint32_t i = 0; r == 0 && i < snapshot->n_rows; i++)
        update_row(table, snapshot, accounts, i);
    return r;
}

void series_expire(struct series_table *table, uint64_t now_ns)
{
    for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++) {
        struct map *map = &table->series[kind];
        size_t max = table->options.max[kind];
        for (struct map_entry *entry = map->head, *next; entry; entry = next) {
            next = map_next(entry);
            struct series *series = map_value(entry);
            uint64_t age_ns = now_ns - MIN(now_ns, series->released_ns);
            /* Short of room, lasting ones go as early as the rest; with none left, once they were served. */
            uint64_t keep_ns = map_size(map) >= max                         ? 0
                               : series->lasting && map_size(map) < max / 2 ? table->options.keep_lasting_ns
                                                                            : table->options.keep_ns;
            if (series->holders == 0 && series->served && age_ns >= keep_ns)
                series_free(map_remove(map, series->key, strlen(series->key)));
            else
                series->served = true;
        }
    }
}

void series_add_context(struct series_table *table, const struct cgroup_identity *cgroup,
                        const struct context *context)
{
    struct series *series = map_get(&table->series[SERIES_CGROUP], cgroup->text, strlen(cgroup->text));
    if (!series || !(series->context || (series->context = calloc(1, sizeof *series->context))))
        return;
    struct series_context *kept = series->context;
    if (kept->id != cgroup->id)
        kept->last = (struct context){0};
    kept->id = cgroup->id;
    for (unsigned field = 0; field < CONTEXT_FIELDS; field++) {
        uint64_t value = context->values[field], *served = &kept->served.values[field];
        if (!(context->present & 1U << field))
            continue;
        *served = context_fields[field].form >= CONTEXT_GAUGE
                      ? value
                      : *served + value - MIN(value, kept->last.values[field]);
        kept->last.values[field] = value;
    }
    kept->last.present = context->present;
    kept->served.present |= context->present;
}
