/* The view as plain text. */
#pragma once

#include "cli/top/view.h"

int batch_print(const struct view *view, const struct model *model, size_t max_rows);
