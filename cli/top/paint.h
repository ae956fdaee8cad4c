/* The terminal, through ncurses: styles, text of a given width, and sparklines. */
#pragma once

#include "cli/top/model.h"
#include "lib/base/reason.h"

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_HEADING,
    STYLE_SORTED,
    STYLE_SELECTED,
    STYLE_TRAIL,
    STYLE_WARNING,
};

/* Heeds NO_COLOR. */
int paint_open(struct reason *reason);
void paint_close(void);
bool paint_has_unicode(void);
void paint_style(enum style style);

/* The cells that are left in the cursor's line. The last is never used, since writing there wraps. */
int paint_room(void);

/* Any text, in at most `width` cells, with its middle left out if it is wider. Returns the cells used. */
int paint_text(const char *text, int width);
void paint_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
void paint_to_edge(void);

/* The last `width` rates of the main event, scaled to their peak, which it returns. */
double paint_trail(const struct model *model, const struct node *node, enum scope scope, int width);
