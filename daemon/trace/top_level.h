/*
 * Borrows the top level of tracefs. Its settings are parked in the same files of a spare instance, where the
 * next daemon finds them if this one is killed.
 */
#pragma once

#include <tracefs.h>

#include "lib/base/reason.h"

/* Fails, naming what is in use, unless nobody traces at the top level and its buffer is empty. */
int top_level_check_idle(int root, const char *tracer, struct reason *reason);

int top_level_save(struct tracefs_instance *top, struct tracefs_instance *spare);
void top_level_restore(struct tracefs_instance *top, struct tracefs_instance *spare);
