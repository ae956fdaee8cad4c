#include "lib/coresight/callstacks.h"

#include <assert.h>

#include "lib/symbols/demangle.h"

#define CACHED_FRAMES 16384
#define CALLS_MAX (STACKS_DEPTH_MAX - 3) /* leaves room for the name, the mark and the leaf */
#define NO_FRAME (-1)

/* A call that has not returned. */
struct call {
    uint64_t return_address;
    int frame, stack; /* the caller, and the stack that ends in it */
    bool exception;
};

/* What the next address that a thread is seen at can be. */
enum arrival {
    ARRIVE_PLAINLY,
    ARRIVE_CALLED,
    ARRIVE_RETURNED,
    ARRIVE_LOST, /* anywhere */
};

struct thread {
    const struct task *task;
    int labels, name; /* `name` is the stack that holds only its name */
    int bottom;       /* that, or with the mark for callers that are not known */
    struct call *calls;
    size_t depth, capacity;
    enum arrival arrival;
    bool interrupted; /* the trace left it unseen for a while */
    int leaf;
    uint64_t end;     /* of its last range */
    uint64_t pending; /* instructions in `leaf` that the profile has yet to get */
};

struct cached_frame {
    const struct code_mapping *mapping;
    uint64_t address;
    int frame; /* plus one */
};

struct running {
    struct thread *thread;
    const struct task *task;
};

struct callstacks {
    const struct recording *recording;
    struct stacks *stacks;
    struct map threads;
    struct buffer name;
    int error;
    struct cached_frame frames[CACHED_FRAMES];
    struct running running[]; /* on each unit */
};

struct callstacks *callstacks_new(const struct recording *recording, struct stacks *stacks)
{
    struct callstacks *self = calloc(1, sizeof *self + recording->info.n_units * sizeof *self->running);
    if (self) {
        self->recording = recording;
        self->stacks = stacks;
    }
    return self;
}

static void free_thread(void *thread)
{
    free(((struct thread *)thread)->calls);
    free(thread);
}

void callstacks_free(struct callstacks *self)
{
    if (!self)
        return;
    map_clear(&self->threads, free_thread);
    buffer_release(&self->name);
    free(self);
}

/* Code without a symbol is named after its file. */
static int make_frame(struct callstacks *self, const struct code_mapping *mapping, uint64_t address)
{
    if (!mapping)
        return stacks_frame(self->stacks, &(struct frame){0});
    const struct code_file *file = mapping->file;
    const char *symbol = code_symbol(mapping, address, NULL), *base = basename(file->path);
    self->name.size = 0;
    if (symbol)
        demangle(&self->name, symbol);
    else
        buffer_printf(&self->name, *base == '[' ? "%s" : "[%s]", base);
    struct frame frame = {buffer_string(&self->name), file->path, file->kernel ? FRAME_KERNEL : FRAME_USER};
    return frame.name ? stacks_frame(self->stacks, &frame) : -ENOMEM;
}

static int frame_at(struct callstacks *self, const struct code_mapping *mapping, uint64_t address)
{
    struct cached_frame *cached = &self->frames[(address >> 2 ^ (uintptr_t)mapping >> 3) % CACHED_FRAMES];
    if (cached->frame <= 0 || cached->address != address || cached->mapping != mapping) {
        *cached = (struct cached_frame){mapping, address, make_frame(self, mapping, address) + 1};
        self->error = MIN(self->error, cached->frame - 1);
    }
    return cached->frame - 1;
}

static int callers_of(const struct thread *thread)
{
    return thread->depth ? thread->calls[thread->depth - 1].stack : thread->bottom;
}

/* Must precede any change to the thread's stack. */
static void flush(struct callstacks *self, struct thread *thread)
{
    if (!thread->pending)
        return;
    int stack = stacks_push(self->stacks, callers_of(thread), thread->leaf);
    int r = stacks_add(self->stacks, stack, thread->labels, thread->pending);
    self->error = MIN(self->error, r);
    thread->pending = 0;
}

static void forget_callers(struct callstacks *self, struct thread *thread)
{
    flush(self, thread);
    thread->depth = 0;
    thread->bottom = stacks_push(self->stacks, thread->name, STACKS_UNFINISHED);
    self->error = MIN(self->error, thread->bottom);
}

static void push(struct callstacks *self, struct thread *thread, uint64_t return_address, bool exception)
{
    flush(self, thread);
    if (thread->depth == CALLS_MAX)
        forget_callers(self, thread);
    int stack = stacks_push(self->stacks, callers_of(thread), thread->leaf);
    if (stack < 0 ||
        array_reserve(&thread->calls, &thread->capacity, thread->depth + 1, sizeof *thread->calls) < 0)
        self->error = -ENOMEM;
    else
        thread->calls[thread->depth++] = (struct call){return_address, thread->leaf, stack, exception};
    thread->arrival = ARRIVE_CALLED;
}

static bool return_to_address(struct thread *thread, uint64_t address)
{
    for (size_t i = thread->depth; i-- > 0;)
        if (thread->calls[i].return_address == address) {
            thread->depth = i;
            return true;
        }
    return false;
}

/* After a longjmp or a throw, the thread is somewhere in a caller. A signal's handler or trampoline runs on
 * top of the exception that led to it. */
static bool return_to_function(struct thread *thread, int frame)
{
    for (size_t i = thread->depth; i-- > 0;)
        if (thread->calls[i].frame == frame || thread->calls[i].exception) {
            thread->depth = i + (thread->calls[i].frame != frame);
            return true;
        }
    return false;
}

static void arrive(struct callstacks *self, struct thread *thread, const struct step *step, int frame)
{
    enum arrival arrival = thread->arrival;
    bool interrupted = thread->interrupted;
    thread->arrival = ARRIVE_PLAINLY;
    thread->interrupted = false;
    bool in_place = arrival == ARRIVE_PLAINLY && frame == thread->leaf;
    if (in_place || (!interrupted && arrival < ARRIVE_RETURNED))
        return;

    flush(self, thread);
    if (arrival != ARRIVE_LOST && return_to_address(thread, step->start))
        return;
    if (code_is_entry_point(step->mapping, step->start)) {
        thread->depth = 0;
        thread->bottom = thread->name;
    } else if (arrival == ARRIVE_LOST || (arrival != ARRIVE_CALLED && !return_to_function(thread, frame))) {
        forget_callers(self, thread);
    }
}

static void run_in(struct callstacks *self, struct thread *thread, int frame, uint64_t count)
{
    if (frame != thread->leaf)
        flush(self, thread);
    thread->leaf = frame;
    thread->pending += count;
}

static void follow_range(struct callstacks *self, struct thread *thread, const struct step *step)
{
    int frame = frame_at(self, step->mapping, step->start);
    arrive(self, thread, step, frame);
    if (frame == frame_at(self, step->mapping, step_last(step)))
        run_in(self, thread, frame, step->count);
    else
        for (uint64_t i = 0, address = step->start; i < step->count;
             i++, address = step_advance(step, address, 1))
            run_in(self, thread, frame_at(self, step->mapping, address), 1);

    thread->end = step->end;
    if (step->branch == BRANCH_CALL)
        push(self, thread, step->end, false);
    else if (step->branch == BRANCH_RETURN || step->branch == BRANCH_EXCEPTION_RETURN)
        thread->arrival = ARRIVE_RETURNED;
}

/* An exception between a branch and its target interrupts the target's function. */
static void follow_exception(struct callstacks *self, struct thread *thread, const struct step *step)
{
    if (step->branch == BRANCH_EXCEPTION_RETURN) {
        thread->arrival = thread->arrival == ARRIVE_LOST ? ARRIVE_LOST : ARRIVE_RETURNED;
        return;
    }
    if (thread->arrival == ARRIVE_LOST ||
        (thread->interrupted && !code_bytes(step->mapping, step->start, &(size_t){0})))
        return;
    if (step->start &&
        (step->start != thread->end || thread->interrupted || thread->arrival != ARRIVE_PLAINLY)) {
        int frame = frame_at(self, step->mapping, step->start);
        arrive(self, thread, step, frame);
        run_in(self, thread, frame, 0);
    }
    push(self, thread, step->start ?: thread->end, true);
}

/* A thread that changes its name keeps its callers. */
static void name_thread(struct callstacks *self, struct thread *thread, const struct task *task)
{
    flush(self, thread);
    char pid[16], tid[16];
    snprintf(pid, sizeof pid, "%d", task->pid);
    snprintf(tid, sizeof tid, "%d", task->tid);
    bool whole = thread->task && thread->bottom == thread->name;
    int frame = stacks_frame(self->stacks, &(struct frame){task->comm, .kind = FRAME_MARK});
    thread->task = task;
    thread->labels = stacks_labels(self->stacks, (struct label[]){{"pid", pid}, {"tid", tid}}, 2);
    thread->name = stacks_push(self->stacks, STACKS_ROOT, frame);
    int stack = thread->bottom =
        whole ? thread->name : stacks_push(self->stacks, thread->name, STACKS_UNFINISHED);
    for (size_t i = 0; i < thread->depth; i++)
        stack = thread->calls[i].stack = stacks_push(self->stacks, stack, thread->calls[i].frame);
    self->error = MIN(self->error, MIN(stack, thread->labels));
}

static struct thread *thread_of(struct callstacks *self, const struct task *task)
{
    struct thread *thread = map_get(&self->threads, &task->thread, sizeof task->thread);
    if (!thread) {
        thread = calloc(1, sizeof *thread);
        if (!thread || map_put(&self->threads, &task->thread, sizeof task->thread, thread) < 0) {
            free(thread);
            self->error = -ENOMEM;
            return NULL;
        }
        thread->arrival = ARRIVE_LOST;
        thread->leaf = NO_FRAME;
    }
    return thread;
}

int callstacks_add(struct callstacks *self, const struct fragment *fragment, const struct step *steps,
                   size_t count)
{
    struct running *running = &self->running[fragment->unit - self->recording->units];
    for (const struct step *step = steps; !self->error && step < steps + count; step++) {
        struct thread *thread = running->thread;
        assert(thread || !step_is_execution(step));
        /* A switch can come early, while the thread still runs elsewhere under its old name. */
        if (step_is_execution(step) && thread->task != running->task)
            name_thread(self, thread, running->task);
        if (step->type == STEP_RANGE) {
            follow_range(self, thread, step);
        } else if (step->type == STEP_EXCEPTION) {
            follow_exception(self, thread, step);
        } else if (thread) {
            flush(self, thread);
            thread->interrupted = true;
            thread->arrival = step->gap ? ARRIVE_LOST : thread->arrival;
        }
        if (step->type == STEP_TASK)
            *running = (struct running){step->task ? thread_of(self, step->task) : NULL, step->task};
    }
    return self->error;
}
