/* What the screen shows besides the list. */
#pragma once

#include "cli/top/view.h"

/* Over the whole screen. */
void pane_help(void);

/* How many lines the details need, at this width of the screen. */
int pane_details_height(const struct model *model);
void pane_details(const struct model *model, const struct node *node, enum scope scope, int top, int height);
