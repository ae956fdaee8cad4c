/* The events of a reply, and what a person should know about them. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/varlink/message.h"

/* What a count is multiplied by to give the event's unit. */
double event_scale(struct json_object *event);

/* A line for each event, or run of events, that is not simply counted per cgroup. */
void notes_add(struct json_object *events, struct buffer *out);

/* Writes and returns the exit status. */
int print_output(struct buffer *out);
