#include "lib/coresight/opencsd.h"

#include "lib/base/basics.h"

#define ANY_TRACE_ID 0x10 /* the bytes come without frames, so it is never looked at */
#define ETMIDR_MAJOR(idr) ((idr) >> 8 & 0xf)
#define ETMIDR_PTM 3
#define TRCIDR1_VERSION(idr1) ((idr1) >> 4 & 0xff)

/* The library decodes ETE as version 5 of ETMv4, but its C interface shows packets only if asked for by that
 * name. ETE has its version in TRCDEVARCH. */
static uint32_t idr1_of(const struct cs_etm_unit *unit)
{
    if (unit->kind != CS_ETM_ETE)
        return unit->idr1;
    uint32_t major = MAX(unit->devarch >> 12 & 0xf, ETE_ARCH_VERSION), minor = unit->devarch >> 16 & 0xf;
    return (unit->idr1 & ~0xff0U) | major << 8 | minor << 4;
}

static ocsd_err_t create_decoder(struct opencsd *decoder, const struct cs_etm_unit *unit, unsigned char *id)
{
    int flags = decoder->hooks.element ? OCSD_CREATE_FLG_FULL_DECODER : OCSD_CREATE_FLG_PACKET_PROC;
    if (unit->kind != CS_ETM_V3) {
        uint32_t idr1 = idr1_of(unit);
        ocsd_etmv4_cfg config = {
            .reg_idr0 = unit->idr0,
            .reg_idr1 = idr1,
            .reg_idr2 = unit->idr2,
            .reg_idr8 = unit->idr8,
            .reg_configr = unit->config,
            .reg_traceidr = ANY_TRACE_ID,
            .arch_ver = TRCIDR1_VERSION(idr1) >= 0x44 ? ARCH_AA64 : ARCH_V8,
            .core_prof = profile_CortexA,
        };
        decoder->protocol = OCSD_PROTOCOL_ETMV4I;
        return ocsd_dt_create_decoder(decoder->tree, OCSD_BUILTIN_DCD_ETMV4I, flags, &config, id);
    }
    if (ETMIDR_MAJOR(unit->idr) == ETMIDR_PTM) {
        ocsd_ptm_cfg config = {unit->idr, unit->config, unit->ccer, ANY_TRACE_ID, ARCH_V7, profile_CortexA};
        decoder->protocol = OCSD_PROTOCOL_PTM;
        return ocsd_dt_create_decoder(decoder->tree, OCSD_BUILTIN_DCD_PTM, flags, &config, id);
    }
    ocsd_etmv3_cfg config = {unit->idr, unit->config, unit->ccer, ANY_TRACE_ID, ARCH_V7, profile_CortexA};
    decoder->protocol = OCSD_PROTOCOL_ETMV3;
    return ocsd_dt_create_decoder(decoder->tree, OCSD_BUILTIN_DCD_ETMV3, flags, &config, id);
}

static ocsd_err_t add_code(const struct opencsd *decoder)
{
    return ocsd_dt_add_callback_mem_acc(decoder->tree, 0, UINT64_MAX, OCSD_MEM_SPACE_ANY,
                                        decoder->hooks.read_code, decoder->hooks.context);
}

/* NULL unless a leak checker is linked. */
void leak_check_pause(void) __asm__("__lsan_disable") __attribute__((weak));
void leak_check_resume(void) __asm__("__lsan_enable") __attribute__((weak));

/* libopencsd 1.3 never frees the 32 bytes that it allocates here, once for each CPU. */
static ocsd_err_t add_output(const struct opencsd *decoder)
{
    if (leak_check_pause)
        leak_check_pause();
    ocsd_err_t error =
        ocsd_dt_set_gen_elem_outfn(decoder->tree, decoder->hooks.element, decoder->hooks.context);
    if (leak_check_resume)
        leak_check_resume();
    return error;
}

int opencsd_open(struct opencsd *decoder, const struct cs_etm_unit *unit, const struct opencsd_hooks *hooks,
                 struct reason *reason)
{
    *decoder = (struct opencsd){ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0), .hooks = *hooks};
    unsigned char id;
    ocsd_err_t error = decoder->tree ? create_decoder(decoder, unit, &id) : OCSD_ERR_MEM;
    if (!error && hooks->packet)
        error = ocsd_dt_attach_packet_callback(decoder->tree, id, OCSD_C_API_CB_PKT_MON,
                                               (void *)hooks->packet, hooks->context);
    if (!error && hooks->element)
        error = add_output(decoder) ?: add_code(decoder);
    if (!error)
        return 0;

    char text[256];
    ocsd_err_str(error, text, sizeof text);
    opencsd_close(decoder);
    return reason_set(reason, error == OCSD_ERR_MEM ? -ENOMEM : -ENOTSUP,
                      "cannot decode the trace unit of CPU %d: %s", unit->cpu, text);
}

void opencsd_close(struct opencsd *decoder)
{
    if (decoder->tree)
        ocsd_destroy_dcd_tree(TAKE(decoder->tree));
}

static void operate(const struct opencsd *decoder, ocsd_datapath_op_t operation)
{
    ocsd_dt_process_data(decoder->tree, operation, 0, 0, NULL, NULL);
}

void opencsd_feed(struct opencsd *decoder, const uint8_t *bytes, size_t size)
{
    while (size > 0) {
        uint32_t taken = 0;
        ocsd_datapath_resp_t response =
            ocsd_dt_process_data(decoder->tree, OCSD_OP_DATA, decoder->index, size, bytes, &taken);
        if (OCSD_DATA_RESP_IS_FATAL(response) || taken == 0) {
            decoder->hooks.damaged(decoder->hooks.context);
            operate(decoder, OCSD_OP_RESET);
        }
        taken = MIN(MAX(taken, 1), size);
        decoder->index += taken;
        bytes += taken;
        size -= taken;
    }
}

void opencsd_finish(struct opencsd *decoder)
{
    operate(decoder, OCSD_OP_EOT);
    operate(decoder, OCSD_OP_RESET);
}

/* The library caches code. For ETMv4 and ETE it empties the cache itself, at each context packet. */
int opencsd_forget_code(struct opencsd *decoder)
{
    if (decoder->protocol == OCSD_PROTOCOL_ETMV4I)
        return 0;
    ocsd_dt_remove_mem_acc(decoder->tree, 0, OCSD_MEM_SPACE_ANY);
    return add_code(decoder) ? -ENOMEM : 0;
}
