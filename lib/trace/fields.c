#include "lib/trace/fields.h"

#include "lib/base/basics.h"
#include "lib/base/text.h"
#include "lib/trace/columns.h"

#define KERNEL_ADDRESSES UINT64_C(0xfff0000000000000)
/* Above this, a value is more likely a negative number in an unsigned field. */
#define KERNEL_ADDRESSES_END UINT64_C(0xffffffffff600000)

static void add_pointer(struct buffer *out, uint64_t value, const struct symtab *symbols, bool json)
{
    const struct symbol *symbol = value >= KERNEL_ADDRESSES ? symtab_find(symbols, value) : NULL;
    buffer_add(out, "\"", json);
    if (symbol)
        buffer_add_text(out, symtab_name(symbols, symbol));
    if (!symbol || value > symbol->start) {
        buffer_add_text(out, symbol ? "+0x" : "0x");
        buffer_add_hex(out, symbol ? value - symbol->start : value);
    }
    buffer_add(out, "\"", json);
}

static void add_item(struct buffer *out, const struct field *field, const char *at,
                     const struct symtab *symbols, bool json)
{
    uint64_t value = 0;
    memcpy(&value, at, field->item_size);
    unsigned spare_bits = 64 - 8 * field->item_size;
    if (field->style == FIELD_SIGNED)
        value = (uint64_t)((int64_t)(value << spare_bits) >> spare_bits);
    const char *name = enumerators_find(&field->names, value);
    if (name) {
        buffer_add(out, "\"", json);
        buffer_add_text(out, name);
        buffer_add(out, "\"", json);
    } else if (field->style == FIELD_SIGNED) {
        column_add_signed(out, (int64_t)value);
    } else if (field->style == FIELD_POINTER || (value >= KERNEL_ADDRESSES && value < KERNEL_ADDRESSES_END)) {
        add_pointer(out, value, symbols, json);
    } else {
        buffer_add_decimal(out, value);
    }
}

static void add_value(struct buffer *out, const struct field *field, const char *record, size_t record_size,
                      const struct symtab *symbols, bool json)
{
    size_t offset = field->offset, size = field->size;
    if (field->place != FIELD_FIXED) {
        uint16_t place[2];
        memcpy(place, record + offset, sizeof place);
        offset = MIN(place[0] + (field->place == FIELD_RELATIVE ? offset + size : 0), record_size);
        size = MIN(place[1], record_size - offset);
    }
    const char *at = record + offset;
    if (field->style == FIELD_STRING) {
        (json ? text_add_json_bytes : text_add_printable)(out, at, strnlen(at, size));
    } else if (!field->is_array) {
        add_item(out, field, at, symbols, json);
    } else {
        buffer_add_char(out, '[');
        for (size_t i = 0; i + field->item_size <= size; i += field->item_size) {
            buffer_add(out, ",", i > 0);
            add_item(out, field, at + i, symbols, json);
        }
        buffer_add_char(out, ']');
    }
}

void fields_print(struct buffer *out, const struct layout *layout, const char *record, size_t size,
                  const struct symtab *symbols, bool json)
{
    for (size_t i = 0; i < layout->n_fields; i++) {
        buffer_add_text(out, !json ? " " : i ? ",\"" : "\"");
        buffer_add_text(out, layout->fields[i].name);
        buffer_add_text(out, json ? "\":" : "=");
        add_value(out, &layout->fields[i], record, size, symbols, json);
    }
}
