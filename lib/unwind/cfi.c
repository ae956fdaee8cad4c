#include "lib/unwind/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#define MACHINE (UNWIND_ARM64 ? EM_AARCH64 : EM_X86_64)
#define INSTRUCTION_ALIGNMENT (UNWIND_ARM64 ? 4 : 1)

/*
 * .eh_frame_hdr as all linkers write it: a header, then pairs of offsets from its start, sorted by the first.
 */
struct index_header {
    uint8_t version, frame_encoding, count_encoding, table_encoding;
    int32_t frame;
    uint32_t count;
};

struct index_entry {
    int32_t function, description;
};

struct cfi {
    const struct image *image;
    bool foreign;
    Dwarf_CFI *frames; /* NULL if there are none */
    const uint8_t *index;
    size_t n_functions;
    uint64_t index_address;
};

static void find_index(struct cfi *cfi, const GElf_Phdr *segment)
{
    struct index_header header;
    size_t size;
    const uint8_t *bytes = image_bytes(cfi->image, segment->p_offset, &size);
    if (!bytes || size < sizeof header)
        return;
    memcpy(&header, bytes, sizeof header);
    if (header.version != 1 || header.frame_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ||
        header.count_encoding != DW_EH_PE_udata4 ||
        header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return;
    cfi->index = bytes + sizeof header;
    cfi->n_functions = MIN(header.count, (size - sizeof header) / sizeof(struct index_entry));
    cfi->index_address = segment->p_vaddr;
}

int cfi_open(const struct image *image, struct cfi **cfi)
{
    struct cfi *new = calloc(1, sizeof *new);
    if (!new)
        return -ENOMEM;
    new->image = image;
    Elf *elf = image_elf(image);
    GElf_Ehdr header;
    new->foreign =
        !gelf_getehdr(elf, &header) || header.e_machine != MACHINE || header.e_ident[EI_CLASS] != ELFCLASS64;
    if (!new->foreign) {
        new->frames = dwarf_getcfi_elf(elf);
        GElf_Phdr segment;
        for (int i = 0; i < header.e_phnum && gelf_getphdr(elf, i, &segment); i++)
            if (segment.p_type == PT_GNU_EH_FRAME)
                find_index(new, &segment);
    }
    *cfi = new;
    return 0;
}

void cfi_free(struct cfi *cfi)
{
    if (!cfi)
        return;
    dwarf_cfi_end(cfi->frames);
    free(cfi);
}

static uint64_t function_start(const struct cfi *cfi, size_t position)
{
    struct index_entry entry;
    memcpy(&entry, cfi->index + position * sizeof entry, sizeof entry);
    return cfi->index_address + entry.function;
}

static size_t functions_up_to(const struct cfi *cfi, uint64_t address)
{
    size_t count = 0;
    for (size_t end = cfi->n_functions; count < end;) {
        size_t middle = count + (end - count) / 2;
        if (function_start(cfi, middle) <= address)
            count = middle + 1;
        else
            end = middle;
    }
    return count;
}

static bool fits(Dwarf_Word number, int64_t limit)
{
    return (int64_t)number >= -limit && (int64_t)number <= limit;
}

static bool is_based(const Dwarf_Op *op)
{
    return op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31;
}

/* What linkers write for a procedure linkage table: sp + N + ((pc & 15) >= M) << 3. */
static bool is_plt(const Dwarf_Op *ops, size_t n_ops)
{
    return n_ops == 9 && ops[1].atom == DW_OP_breg16 && ops[2].atom == DW_OP_lit15 &&
           ops[3].atom == DW_OP_and && ops[4].atom >= DW_OP_lit0 && ops[4].atom <= DW_OP_lit15 &&
           ops[5].atom == DW_OP_ge && ops[6].atom == DW_OP_lit3 && ops[7].atom == DW_OP_shl &&
           ops[8].atom == DW_OP_plus;
}

static bool convert_cfa(Dwarf_Frame *frame, struct unwind_rule *rule)
{
    Dwarf_Op *ops;
    size_t n_ops;
    if (dwarf_frame_cfa(frame, &ops, &n_ops) != 0 || n_ops == 0)
        return false;
    bool extended = ops[0].atom == DW_OP_bregx;
    Dwarf_Word number = extended ? ops[0].number : (Dwarf_Word)ops[0].atom - DW_OP_breg0;
    Dwarf_Word offset = extended ? ops[0].number2 : ops[0].number;
    if (number >= UNWIND_REGISTERS || !fits(offset, INT32_MAX))
        return false;
    rule->cfa_register = number;
    rule->cfa_offset = (int32_t)offset;

    if (n_ops == 1) {
        rule->kind = UNWIND_OFFSET;
    } else if (is_plt(ops, n_ops)) {
        rule->kind = UNWIND_PLT;
        rule->addend = ops[4].atom - DW_OP_lit0;
    } else if (ops[1].atom == DW_OP_deref && (n_ops == 2 || (n_ops == 3 && ops[2].atom == DW_OP_plus_uconst &&
                                                             ops[2].number <= INT16_MAX))) {
        rule->kind = UNWIND_INDIRECT;
        rule->addend = n_ops == 3 ? (int16_t)ops[2].number : 0;
    }
    return rule->kind != UNWIND_UNSUPPORTED;
}

#define PLACE_UNDEFINED (-1)
#define PLACE_UNSUPPORTED (-2)

static int convert_register(Dwarf_Frame *frame, int number, int16_t *offset)
{
    Dwarf_Op room[3], *ops;
    size_t n_ops;
    if (dwarf_frame_register(frame, number, room, &ops, &n_ops) != 0)
        return PLACE_UNSUPPORTED;
    if (n_ops == 0)
        return ops ? PLACE_UNDEFINED : UNWIND_UNCHANGED;
    if (n_ops == 1 && ops[0].atom == DW_OP_regx && ops[0].number < UNWIND_REGISTERS) {
        *offset = (int16_t)ops[0].number;
        return UNWIND_IN_REGISTER;
    }
    if (ops[0].atom != DW_OP_call_frame_cfa || n_ops > 2)
        return PLACE_UNSUPPORTED;
    if (n_ops == 1)
        return UNWIND_AT_CFA;
    bool at_fp = is_based(&ops[1]) && ops[1].atom - DW_OP_breg0 == UNWIND_FP;
    if ((!at_fp && ops[1].atom != DW_OP_plus_uconst) || !fits(ops[1].number, INT16_MAX))
        return PLACE_UNSUPPORTED;
    *offset = (int16_t)ops[1].number;
    return at_fp ? UNWIND_AT_FP : UNWIND_AT_CFA;
}

static void convert(Dwarf_Frame *frame, int return_register, struct unwind_rule *rule)
{
    rule->kind = UNWIND_UNSUPPORTED;
    int place = convert_register(frame, return_register, &rule->ra_offset);
    if (place == PLACE_UNDEFINED)
        rule->kind = UNWIND_OUTERMOST;
    if (place == UNWIND_UNCHANGED && return_register < UNWIND_REGISTERS) {
        place = UNWIND_IN_REGISTER;
        rule->ra_offset = (int16_t)return_register;
    }
    if (place <= UNWIND_UNCHANGED || !convert_cfa(frame, rule))
        return;
    rule->ra_place = place;
    /* Most callers need neither of these, so one that is lost need not end the stack. */
    place = convert_register(frame, UNWIND_FP, &rule->fp_offset);
    rule->fp_place = MAX(place, UNWIND_UNCHANGED);
    place = convert_register(frame, UNWIND_BASE, &rule->base_offset);
    rule->base_place = MAX(place, UNWIND_UNCHANGED);
}

/* The arm64 vDSO has no rule for its return from a signal handler: "nop; mov x8, #139; svc #0". */
static bool is_signal_return(const struct cfi *cfi, uint64_t offset)
{
    static const uint32_t code[] = {0xd2801168, 0xd4000001};
    for (int at = -4; UNWIND_ARM64 && at <= 4; at += 4) {
        size_t size;
        const uint8_t *bytes = image_bytes(cfi->image, offset + at, &size);
        if (bytes && size >= sizeof code && memcmp(bytes, code, sizeof code) == 0)
            return true;
    }
    return false;
}

/* Returns for how many bytes the rule holds. */
static uint64_t rule_at(struct cfi *cfi, uint64_t offset, struct unwind_rule *rule)
{
    memset(rule, 0, sizeof *rule);
    rule->kind = cfi->foreign ? UNWIND_UNSUPPORTED : cfi->frames ? UNWIND_GAP : UNWIND_NO_TABLE;
    uint64_t address;
    if (is_signal_return(cfi, offset))
        rule->kind = UNWIND_SIGNAL;
    if (rule->kind != UNWIND_GAP || !image_address(cfi->image, offset, &address))
        return INSTRUCTION_ALIGNMENT;

    AUTO(freep) Dwarf_Frame *frame = NULL;
    if (dwarf_cfi_addrframe(cfi->frames, address, &frame) != 0) {
        size_t next = functions_up_to(cfi, address);
        return next < cfi->n_functions && !UNWIND_ARM64 ? function_start(cfi, next) - address
                                                        : INSTRUCTION_ALIGNMENT;
    }
    Dwarf_Addr end = 0;
    bool signal = false;
    int return_register = dwarf_frame_info(frame, NULL, &end, &signal);
    if (signal)
        rule->kind = UNWIND_SIGNAL;
    else
        convert(frame, return_register, rule);
    return end > address ? end - address : INSTRUCTION_ALIGNMENT;
}

void cfi_table(struct cfi *cfi, uint64_t offset, struct unwind_table *table)
{
    memset(table, 0, sizeof *table);
    uint64_t at = offset % UNWIND_BLOCK, block = offset - at;
    size_t n_rows = 0;
    while (at < UNWIND_BLOCK) {
        struct unwind_rule rule;
        uint64_t size = rule_at(cfi, block + at, &rule);
        if (n_rows == 0 || memcmp(&rule, &table->rules[n_rows - 1], sizeof rule) != 0) {
            if (n_rows == UNWIND_ROWS)
                break;
            table->starts[n_rows] = at;
            memcpy(&table->rules[n_rows++], &rule, sizeof rule);
        }
        at += MIN(size, UNWIND_BLOCK - at);
    }
    table->end = at;
    while (n_rows < UNWIND_ROWS)
        table->starts[n_rows++] = UNWIND_BLOCK;
}

bool cfi_function(struct cfi *cfi, uint64_t offset, uint64_t *address)
{
    uint64_t inside;
    AUTO(freep) Dwarf_Frame *frame = NULL;
    if (!cfi->frames || !image_address(cfi->image, offset, &inside))
        return false;
    size_t count = functions_up_to(cfi, inside);
    if (count == 0 || dwarf_cfi_addrframe(cfi->frames, inside, &frame) != 0)
        return false;
    *address = function_start(cfi, count - 1);
    return true;
}
