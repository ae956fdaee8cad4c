#include "lib/coresight/queue.h"

#include "lib/coresight/opencsd.h"
#include "lib/coresight/source.h"

#define PAGE_SIZE 4096
#define TIMESTAMP_SEARCH_STEPS 4096
#define TRCCONFIGR_PID_IN_VMID (1 << 15)
#define ARM32_ASID_BITS 8
#define IGNORE_PACKET 0x70

/* Exception numbers, as sets. */
#define V4_SYSCALLS (1U << 2)
#define V4_INTERRUPTS (1U << 0 | 1U << 1 | 1U << 4 | 1U << 6 | 1U << 7 | 1U << 14 | 1U << 15)
#define V3_SYSCALLS (1U << 10)
#define V3_INTERRUPTS (1U << 1 | 1U << 4 | 1U << 8 | 1U << 14 | 1U << 15)

struct queue {
    struct recording *recording;
    const struct unit *unit;
    struct fragment *first, *last;
    bool started, finished; /* the first fragment */
    bool fed;               /* some of its bytes, other than padding */
    bool guest;             /* a virtual machine's kernel runs, whose code is not ours */
    bool watching;          /* its packets, for timestamps */
    bool switching;         /* to `pid` and `tid`, which `task` has yet to follow */
    int32_t pid, tid;
    const struct task *task;
    uint64_t stamp;     /* the moment for questions about tasks and maps */
    uint64_t timestamp; /* 0 until the fragment has had one */
    uint64_t earlier_timestamp;
    struct step *steps;
    size_t n_steps, capacity;
    int error; /* of a hook */
    struct opencsd decoder;
    struct source source;
};

static void add(struct queue *queue, struct step step)
{
    if (array_reserve(&queue->steps, &queue->capacity, queue->n_steps + 1, sizeof step) < 0) {
        queue->error = -ENOMEM;
        return;
    }
    step.timestamp = queue->timestamp ?: queue->earlier_timestamp;
    queue->steps[queue->n_steps++] = step;
}

static void add_break(struct queue *queue, enum gap gap)
{
    add(queue, (struct step){STEP_BREAK, .gap = gap});
}

static void settle_task(struct queue *queue)
{
    const struct task *task = tasks_get(queue->recording->tasks, queue->pid, queue->tid, queue->stamp);
    queue->switching = false;
    if (!task || (task != queue->task && opencsd_forget_code(&queue->decoder) < 0))
        queue->error = -ENOMEM;
    else if (task != queue->task)
        add(queue, (struct step){STEP_TASK, .task = queue->task = task});
}

static const struct code_mapping *mapping_at(struct queue *queue, uint64_t address)
{
    if (queue->switching)
        settle_task(queue);
    if (queue->error)
        return NULL;
    return queue->guest ? NULL : tasks_mapping(queue->recording->tasks, queue->task, address, queue->stamp);
}

/* The library caches what it gets, so it gets no more than a page: the next may belong to a newer mapping. */
static uint32_t read_code(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
                          uint32_t wanted, uint8_t *out)
{
    struct queue *queue = (struct queue *)context;
    const struct code_mapping *mapping = mapping_at(queue, address);
    if (mapping && code_file_open(mapping->file) < 0)
        queue->error = -ENOMEM;
    size_t size;
    const uint8_t *bytes = code_bytes(mapping, address, &size);
    if (!bytes)
        return 0;
    size = MIN(MIN(size, wanted), MAX(PAGE_SIZE - address % PAGE_SIZE, sizeof(uint32_t)));
    memcpy(out, bytes, size);
    return size;
}

/* Context ids are those of the host's pid namespace. A thread's own buffer overrules one that is unknown. */
static void follow_context(struct queue *queue, const ocsd_pe_context *context)
{
    const struct fragment *fragment = queue->first;
    const struct cs_etm_unit *unit = queue->unit->registers;
    bool at_el2 = unit->kind != CS_ETM_V3 && ((unit->config & TRCCONFIGR_PID_IN_VMID) ||
                                              (queue->recording->config & CS_ETM_CONTEXT_ID_EL2));
    queue->guest = at_el2 && context->el_valid && context->exception_level == ocsd_EL1;

    int32_t tid = queue->tid;
    if (at_el2 ? context->vmid_valid : context->ctxt_id_valid) {
        uint32_t id = at_el2 ? context->vmid : context->context_id;
        tid = (int32_t)(unit->kind == CS_ETM_V3 ? id >> ARM32_ASID_BITS : id);
        if (fragment->stream->cpu < 0 && !tasks_find(queue->recording->tasks, tid, queue->stamp))
            tid = fragment->tid;
    }
    queue->pid = tid == fragment->tid ? fragment->pid : tid;
    queue->tid = tid;
    /* The library holds a context back until code runs, maybe past an exec. So the stamp is that code's. */
    queue->switching = true;
    if (!queue->watching)
        settle_task(queue);
}

static enum branch_kind branch_of(const ocsd_generic_trace_elem *element)
{
    if (!element->last_instr_exec ||
        (element->last_i_type != OCSD_INSTR_BR && element->last_i_type != OCSD_INSTR_BR_INDIRECT))
        return BRANCH_NONE;
    switch (element->last_i_subtype) {
    case OCSD_S_INSTR_BR_LINK:
        return BRANCH_CALL;
    case OCSD_S_INSTR_V8_RET:
    case OCSD_S_INSTR_V7_IMPLIED_RET:
        return BRANCH_RETURN;
    case OCSD_S_INSTR_V8_ERET:
        return BRANCH_EXCEPTION_RETURN;
    default:
        return element->last_instr_cond ? BRANCH_CONDITIONAL : BRANCH_JUMP;
    }
}

static void add_range(struct queue *queue, const ocsd_generic_trace_elem *element)
{
    add(queue, (struct step){
                   .type = STEP_RANGE,
                   .branch = branch_of(element),
                   .set = element->isa == ocsd_isa_aarch64  ? SET_A64
                          : element->isa == ocsd_isa_thumb2 ? SET_T32
                                                            : SET_A32,
                   .last_size = element->last_instr_sz,
                   .count = element->num_instr_range,
                   .start = element->st_addr,
                   .end = element->en_addr,
                   .mapping = mapping_at(queue, element->st_addr),
               });
}

static void add_exception(struct queue *queue, const ocsd_generic_trace_elem *element)
{
    bool old = queue->unit->registers->kind == CS_ETM_V3;
    uint32_t bit = element->exception_number < 32 ? 1U << element->exception_number : 0;
    enum branch_kind kind = bit & (old ? V3_SYSCALLS : V4_SYSCALLS)       ? BRANCH_SYSCALL
                            : bit & (old ? V3_INTERRUPTS : V4_INTERRUPTS) ? BRANCH_INTERRUPT
                                                                          : BRANCH_EXCEPTION;
    uint64_t address = element->excep_ret_addr ? element->en_addr : 0;
    add(queue, (struct step){STEP_EXCEPTION, kind, .start = address, .mapping = mapping_at(queue, address)});
}

static void set_stamp(struct queue *queue, uint64_t timestamp)
{
    if (queue->recording->kernel_time && timestamp)
        queue->stamp = MIN(recording_time(queue->recording, timestamp), queue->first->stamp);
}

/* What precedes a fragment's first timestamp happened at about that time. */
static void set_timestamp(struct queue *queue, uint64_t timestamp)
{
    for (size_t i = 0; timestamp && !queue->timestamp && i < queue->n_steps; i++)
        queue->steps[i].timestamp = timestamp;
    queue->timestamp = timestamp ?: queue->timestamp;
    /* watch_packet() may have seen a later one already. */
    if (!queue->watching)
        set_stamp(queue, timestamp);
}

static enum gap gap_of(unsync_info_t cause)
{
    return cause == UNSYNC_OVERFLOW ? GAP_OVERFLOW : cause == UNSYNC_BAD_PACKET ? GAP_DAMAGED : GAP_NONE;
}

static ocsd_datapath_resp_t take_element(const void *context, ocsd_trc_index_t index, uint8_t trace_id,
                                         const ocsd_generic_trace_elem *element)
{
    struct queue *queue = (struct queue *)context;
    switch (element->elem_type) {
    case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
        add_range(queue, element);
        break;
    case OCSD_GEN_TRC_ELEM_EXCEPTION:
        add_exception(queue, element);
        break;
    case OCSD_GEN_TRC_ELEM_EXCEPTION_RET:
        add(queue, (struct step){STEP_EXCEPTION, BRANCH_EXCEPTION_RETURN});
        break;
    case OCSD_GEN_TRC_ELEM_ADDR_NACC:
        add(queue, (struct step){STEP_NO_IMAGE, .start = element->st_addr,
                                 .mapping = mapping_at(queue, element->st_addr)});
        break;
    case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
        follow_context(queue, &element->context);
        break;
    case OCSD_GEN_TRC_ELEM_TIMESTAMP:
        set_timestamp(queue, element->timestamp);
        break;
    case OCSD_GEN_TRC_ELEM_TRACE_ON:
        add_break(queue, element->trace_on_reason == TRACE_ON_OVERFLOW ? GAP_OVERFLOW : GAP_NONE);
        break;
    case OCSD_GEN_TRC_ELEM_NO_SYNC:
        add_break(queue, gap_of(element->unsync_eot_info));
        break;
    case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH:
    case OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN:
        add_break(queue, GAP_MISSING);
        break;
    default:
        break;
    }
    return OCSD_RESP_CONT;
}

/*
 * The library reads the code after a timestamp before it reports that timestamp: too late to choose the maps.
 */
static void watch_packet(const void *context, ocsd_datapath_op_t operation, ocsd_trc_index_t index,
                         const void *packet, uint32_t size, const uint8_t *bytes)
{
    const ocsd_etmv4_i_pkt *parsed = packet;
    if (operation == OCSD_OP_DATA && parsed->type == ETM4_PKT_I_TIMESTAMP)
        set_stamp((struct queue *)context, parsed->ts.timestamp);
}

static void mark_damage(void *queue)
{
    add_break(queue, GAP_DAMAGED);
}

int queue_new(struct recording *recording, const struct unit *unit, struct queue **made,
              struct reason *reason)
{
    AUTO(freep) struct queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return -ENOMEM;
    queue->recording = recording;
    queue->unit = unit;
    queue->watching = recording->kernel_time && unit->registers->kind != CS_ETM_V3;
    struct opencsd_hooks hooks = {take_element, read_code, queue->watching ? watch_packet : NULL, mark_damage,
                                  queue};
    int r = opencsd_open(&queue->decoder, unit->registers, &hooks, reason);
    if (r == 0)
        *made = TAKE(queue);
    return r;
}

static void drop_first(struct queue *queue)
{
    AUTO(freep) struct fragment *first = queue->first;
    queue->first = first->next;
    queue->started = queue->finished = false;
}

void queue_free(struct queue *queue)
{
    if (!queue)
        return;
    while (queue->first)
        drop_first(queue);
    opencsd_close(&queue->decoder);
    free(queue->steps);
    free(queue);
}

void queue_add(struct queue *queue, struct fragment *fragment)
{
    *(queue->first ? &queue->last->next : &queue->first) = fragment;
    queue->last = fragment;
}

static void start_fragment(struct queue *queue)
{
    const struct fragment *fragment = queue->first;
    source_start(&queue->source, queue->recording, fragment);
    queue->started = true;
    queue->fed = queue->guest = false;
    queue->stamp = fragment->stamp;
    queue->earlier_timestamp = queue->timestamp ?: queue->earlier_timestamp;
    queue->timestamp = 0;
    queue->pid = fragment->pid;
    queue->tid = fragment->tid;
    settle_task(queue);
    add_break(queue, fragment->before);
}

/* The outgoing thread's last packets are decoded here, while its maps are still in place. */
static void finish_fragment(struct queue *queue)
{
    size_t n_before = queue->n_steps;
    opencsd_finish(&queue->decoder);
    /* The library takes padding at the end for a bad packet. */
    for (size_t i = n_before; i < queue->n_steps; i++)
        queue->steps[i].gap = GAP_NONE;
    add_break(queue, queue->first->after);
    add(queue, (struct step){STEP_TASK, .task = queue->task = NULL});
    queue->finished = true;
}

/* Trace begins with a synchronisation, which is mostly zeros. Else its beginning is gone. */
static void check_beginning(struct queue *queue, const struct chunk *chunk)
{
    for (size_t i = 0; !queue->fed && i < chunk->size; i++) {
        queue->fed = chunk->bytes[i] != IGNORE_PACKET;
        if (queue->fed && chunk->bytes[i] != 0 && !queue->first->unreported)
            add_break(queue, GAP_OVERWRITTEN);
    }
}

static int decode_chunk(struct queue *queue, struct reason *reason)
{
    struct chunk chunk;
    int r = source_read(&queue->source, &chunk, reason);
    if (r == 0)
        finish_fragment(queue);
    if (r <= 0)
        return r;
    if (chunk.gap && (queue->fed || !queue->first->unreported)) {
        opencsd_finish(&queue->decoder);
        add_break(queue, chunk.gap);
    }
    check_beginning(queue, &chunk);
    opencsd_feed(&queue->decoder, chunk.bytes, chunk.size);
    return 0;
}

int queue_decode(struct queue *queue, struct batch *batch, struct reason *reason)
{
    if (queue->finished)
        drop_first(queue);
    if (!queue->first)
        return 0;
    queue->n_steps = 0;
    uint64_t bytes_before = queue->source.bytes_read;
    size_t wanted = 1;
    if (!queue->started) {
        start_fragment(queue);
        wanted = queue->recording->timed ? TIMESTAMP_SEARCH_STEPS : 1;
    }
    while (!queue->error && !queue->finished && queue->n_steps < (queue->timestamp ? 1 : wanted))
        queue->error = decode_chunk(queue, reason) ?: queue->error;
    *batch = (struct batch){queue->first, queue->steps, queue->steps + queue->n_steps, queue->finished,
                            queue->source.bytes_read - bytes_before};
    return queue->error ?: 1;
}
