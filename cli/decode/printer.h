/* Prints samples, one to a line, as text or JSON. */
#pragma once

#include "cli/decode/output.h"
#include "lib/coresight/samples.h"

struct printer;

/* NULL if out of memory. */
struct printer *printer_new(struct output *output, bool json);
void printer_free(struct printer *printer);
DEFINE_CLEANUP(struct printer *, printer_free)

/* Suits sample_options.take, with the printer as context. A failure goes to the output's `error`. */
void printer_print(void *context, const struct sample *sample);
