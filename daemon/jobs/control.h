/* A control pipe, and the pipe for its acknowledgements. The fd set owns it, and frees it. */
#pragma once

#include "daemon/fdset.h"
#include "lib/base/reason.h"
#include "lib/jobs/command.h"

struct control;

/* Takes over both fds, of which `ack_fd` may be -1. It begins paused. */
int control_new(struct event_base *base, struct fdset *set, int command_fd, int ack_fd,
                void (*obey)(void *context, struct control *control, const struct control_command *command),
                void *context, struct control **control, struct reason *reason);

/* `obey` may pause it. Commands that were read already are kept, and come from the loop after resuming. */
void control_set_paused(struct control *control, bool paused);

void control_acknowledge(struct control *control);
