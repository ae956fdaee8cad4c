#include "lib/trace/layouts.h"

#include <event-parse.h>
#include <pthread.h>

#include "lib/base/basics.h"
#include "lib/base/buffer.h"

#define RECORD_SIZE_MAX 65536

DEFINE_CLEANUP(struct tep_handle *, tep_free)

static const struct {
    char name[24];
    enum record_kind kind;
    uint8_t needed;
    struct {
        char name[12];
        uint8_t size;
    } keys[4];
} kinds[] = {
    {"ftrace:function", RECORD_FUNCTION, 2, {{"ip", 8}, {"parent_ip", 8}}},
    {"ftrace:funcgraph_entry", RECORD_ENTRY, 2, {{"func", 8}, {"depth", 4}}},
    {"ftrace:funcgraph_exit", RECORD_EXIT, 4, {{"func", 8}, {"depth", 4}, {"calltime", 8}, {"rettime", 8}}},
    {"task:task_newtask", RECORD_NEW_TASK, 2, {{"comm", 16}, {"pid", 4}}},
    {"task:task_rename", RECORD_RENAME, 1, {{"newcomm", 16}, {"pid", 4}}},
};

static void layout_free(struct layout *layout)
{
    for (size_t i = 0; layout && i < layout->n_fields; i++)
        free(layout->fields[i].names.items);
    free(layout);
}

DEFINE_CLEANUP(struct layout *, layout_free)

static bool is_word_size(uint32_t size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

static void convert_field(const struct tep_format_field *from, struct field *field)
{
    *field = (struct field){
        .offset = (uint32_t)from->offset,
        .size = (uint32_t)from->size,
        .item_size = from->flags & TEP_FIELD_IS_ARRAY ? from->elementsize : (uint32_t)from->size,
        .is_array = from->flags & TEP_FIELD_IS_ARRAY,
    };
    snprintf(field->name, sizeof field->name, "%s", from->name);
    if (from->flags & TEP_FIELD_IS_DYNAMIC && field->size == sizeof(uint32_t))
        field->place = from->flags & TEP_FIELD_IS_RELATIVE ? FIELD_RELATIVE : FIELD_LOCATED;
    if (!is_word_size(field->item_size))
        field->item_size = 1;
    field->is_array |= field->item_size != field->size || field->place != FIELD_FIXED;

    /* libtraceevent takes arrays of u8, such as addresses, for strings too. */
    if (from->flags & TEP_FIELD_IS_POINTER)
        field->style = FIELD_POINTER;
    else if (field->is_array && strstr(from->type, "char") && !strstr(from->type, "unsigned"))
        field->style = FIELD_STRING;
    else
        field->style = from->flags & TEP_FIELD_IS_SIGNED ? FIELD_SIGNED : FIELD_UNSIGNED;
}

static int find_keys(struct layout *layout)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (strcmp(kinds[i].name, layout->name) != 0)
            continue;
        layout->kind = kinds[i].kind;
        for (size_t key = 0; key < ARRAY_SIZE(layout->keys) && kinds[i].keys[key].size; key++) {
            for (const struct field *field = layout->fields; field < layout->fields + layout->n_fields;
                 field++)
                if (strcmp(field->name, kinds[i].keys[key].name) == 0 &&
                    field->size >= kinds[i].keys[key].size)
                    layout->keys[key] = field;
            if (key < kinds[i].needed && !layout->keys[key])
                return -EBADMSG;
        }
    }
    return 0;
}

static int convert(const struct tep_event *event, struct layout **result)
{
    AUTO(freep)
    struct layout *layout =
        calloc(1, sizeof *layout + (size_t)event->format.nr_fields * sizeof *layout->fields);
    if (!layout)
        return -ENOMEM;
    snprintf(layout->name, sizeof layout->name, "%s:%s", event->system, event->name);
    layout->min_size = sizeof(struct record_header);
    for (const struct tep_format_field *from = event->format.fields; from; from = from->next) {
        if ((unsigned)from->offset > RECORD_SIZE_MAX || (unsigned)from->size > RECORD_SIZE_MAX)
            return -EBADMSG;
        convert_field(from, &layout->fields[layout->n_fields++]);
        layout->min_size = MAX(layout->min_size, (uint32_t)(from->offset + from->size));
    }
    int error = find_keys(layout);
    if (!error)
        *result = TAKE(layout);
    return error;
}

static int parse(const char *system, const char *format, struct layout **layout, unsigned *type)
{
    /* The print format is C that only the kernel can evaluate in full, so the parser is spared it. */
    AUTO(buffer_release) struct buffer fields = {0};
    const char *print = strstr(format, "\nprint fmt:");
    buffer_add(&fields, format, print ? (size_t)(print - format) : strlen(format));
    buffer_add_text(&fields, "\nprint fmt: \"\"\n");
    AUTO(tep_freep) struct tep_handle *tep = tep_alloc();
    if (!tep || fields.failed)
        return -ENOMEM;
    tep_set_long_size(tep, sizeof(long));

    /* The parser keeps its input in globals. */
    static pthread_mutex_t parser = PTHREAD_MUTEX_INITIALIZER;
    struct tep_event *event = NULL;
    pthread_mutex_lock(&parser);
    tep_parse_format(tep, &event, fields.data, fields.size, system);
    pthread_mutex_unlock(&parser);
    if (!event || (unsigned)event->id > UINT16_MAX)
        return -EBADMSG;
    *type = (unsigned)event->id;
    return convert(event, layout);
}

int layouts_add(struct layouts *layouts, const char *system, const char *format, bool shown)
{
    AUTO(layout_freep) struct layout *layout = NULL;
    unsigned type = 0;
    int error = parse(system, format, &layout, &type);
    for (size_t i = 0; !error && i < layout->n_fields; i++)
        error = enumerators_parse(&layout->fields[i].names, format, layout->fields[i].name);
    if (error)
        return error;
    size_t before = layouts->count;
    if (array_reserve(&layouts->by_type, &layouts->count, type + 1, sizeof *layouts->by_type) < 0)
        return -ENOMEM;
    memset(layouts->by_type + before, 0, (layouts->count - before) * sizeof *layouts->by_type);
    if (!layouts->by_type[type])
        layouts->by_type[type] = TAKE(layout);
    layouts->by_type[type]->shown |= shown;
    return 0;
}

void layouts_release(struct layouts *layouts)
{
    for (size_t i = 0; i < layouts->count; i++)
        layout_free(layouts->by_type[i]);
    free(layouts->by_type);
    *layouts = (struct layouts){0};
}
