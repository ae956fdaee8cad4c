#include "daemon/errands.h"

#include "lib/base/basics.h"

struct errand {
    struct errands *errands;
    const struct errand_type *type;
    struct call *call; /* NULL once the client has left */
    struct json_object *parameters;
    bool running;
    struct work work;
    void *state;
    int result;
    struct buffer reply;
    struct reason reason;
    TAILQ_ENTRY(errand) link;
};

static void errand_free(struct errand *errand)
{
    TAILQ_REMOVE(&errand->errands->queue, errand, link);
    if (errand->state)
        errand->type->release(errand->state);
    buffer_release(&errand->reply);
    free(errand);
}

static void start_next(struct errands *errands)
{
    struct errand *errand = TAILQ_FIRST(&errands->queue);
    if (!errand || errand->running)
        return;
    errand->running = true;
    errand->result = errand->type->prepare(errands->context, errand->call, errand->parameters, &errand->state,
                                           &errand->reason);
    workers_submit(errands->workers, &errand->work);
}

static void run(void *context)
{
    struct errand *errand = context;
    if (errand->result >= 0)
        errand->result = errand->type->run(errand->state, &errand->reply, &errand->reason);
    if (errand->reply.failed)
        errand->result = -ENOMEM;
}

static void answer(void *context)
{
    struct errand *errand = context;
    struct errands *errands = errand->errands;
    if (errand->call && errand->result < 0)
        call_fail(errand->call, errand->result, "%s",
                  *errand->reason.text ? errand->reason.text : strerror(-errand->result));
    else if (errand->call) {
        buffer_add(call_begin_reply(errand->call, REPLY_LAST), errand->reply.data, errand->reply.size);
        call_end_reply(errand->call);
    }
    errand_free(errand);
    start_next(errands);
}

static void cancel(void *context)
{
    struct errand *errand = context;
    errand->call = NULL;
    if (!errand->running)
        errand_free(errand);
}

void errands_add(struct errands *errands, const struct errand_type *type, struct call *call,
                 struct json_object *parameters)
{
    struct errand *errand = malloc(sizeof *errand);
    if (!errand) {
        call_fail(call, -ENOMEM, "%m");
        return;
    }
    *errand = (struct errand){errands, type, call, parameters, .work = {run, answer, errand}};
    call_set_hooks(call, &(struct call_hooks){.cancelled = cancel, .context = errand});
    if (TAILQ_EMPTY(&errands->queue))
        TAILQ_INIT(&errands->queue);
    TAILQ_INSERT_TAIL(&errands->queue, errand, link);
    start_next(errands);
}
