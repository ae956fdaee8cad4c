/* The interactive list: what is drawn, and what the keys do. */
#pragma once

#include "cli/top/view.h"

struct screen {
    struct view *view;
    const struct model *model;
    uint64_t selected_id;           /* 0 until the user chooses; the first line is selected then */
    size_t selected, first, height; /* of the list, in lines of the view */
    bool details, help, searching;
};

/* Fits the list to the terminal and to a new view, with the selection in sight. */
void screen_settle(struct screen *screen);
void screen_draw(const struct screen *screen);

/* Handles the keys that are waiting. Returns false to quit. */
bool screen_read_keys(struct screen *screen);
