/* Follows each thread's calls and returns, and adds every instruction to a profile under its call stack. */
#pragma once

#include "lib/coresight/fragments.h"
#include "lib/coresight/step.h"
#include "lib/stacks/stacks.h"

struct callstacks;

/* `stacks` stays the caller's. NULL if out of memory. */
struct callstacks *callstacks_new(const struct recording *recording, struct stacks *stacks);
void callstacks_free(struct callstacks *self);
DEFINE_CLEANUP(struct callstacks *, callstacks_free)

/* The profile is complete after each fragment's last step. */
int callstacks_add(struct callstacks *self, const struct fragment *fragment, const struct step *steps,
                   size_t count);
