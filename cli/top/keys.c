/* What the keys do. */

#include <curses.h>
#include <limits.h>

#include "cli/top/screen.h"

#define KEY_ESCAPE 27
#define KEY_DELETE 127
#define KEY_REDRAW ('L' & 31)

static void select_line(struct screen *screen, long line)
{
    const struct view *view = screen->view;
    if (view->n_lines == 0)
        return;
    screen->selected = (size_t)MAX(MIN(line, (long)view->n_lines - 1), 0);
    screen->selected_id = view->lines[screen->selected]->id;
}

static void select_none(struct screen *screen)
{
    screen->selected = screen->selected_id = 0;
}

static void edit_search(struct screen *screen, int key)
{
    char *search = screen->view->search;
    size_t size = strlen(search);
    if (key == '\r' || key == '\n' || key == KEY_ENTER || key == KEY_ESCAPE) {
        screen->searching = false;
        size = key == KEY_ESCAPE ? 0 : size;
    } else if (key == KEY_BACKSPACE || key == KEY_DELETE || key == '\b') {
        while (size > 0 && (search[--size] & 0xc0) == 0x80)
            ;
    } else if (key >= ' ' && key <= UCHAR_MAX && size + 1 < sizeof screen->view->search) {
        search[size++] = (char)key;
    }
    search[size] = '\0';
    select_none(screen);
}

/* Left goes to the parent if there is nothing to fold. */
static void fold(struct screen *screen, int key)
{
    if (!screen->view->tree || screen->view->n_lines == 0)
        return;
    struct node *node = screen->view->lines[screen->selected];
    screen->selected_id = node->id;
    if (key == KEY_LEFT && (node->folded || !node->first_child) && node->parent)
        screen->selected_id = node->parent->id;
    else
        node->folded = node->first_child && (key == ' ' ? !node->folded : key == KEY_LEFT);
}

static void shift_sort(struct screen *screen, size_t steps)
{
    struct view *view = screen->view;
    snprintf(view->sort_key, sizeof view->sort_key, "%s",
             view->columns[(view->sort_column + steps) % view->n_columns].key);
    select_none(screen);
}

static bool navigate(struct screen *screen, int key)
{
    long line = (long)screen->selected, page = (long)screen->height;
    const long moves[][2] = {
        {KEY_UP, line - 1},       {'k', line - 1},          {KEY_DOWN, line + 1}, {'j', line + 1},
        {KEY_PPAGE, line - page}, {KEY_NPAGE, line + page}, {KEY_HOME, 0},        {KEY_END, LONG_MAX},
    };
    for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
        if (moves[i][0] == key) {
            select_line(screen, moves[i][1]);
            return true;
        }
    return false;
}

static void command(struct screen *screen, int key)
{
    struct view *view = screen->view;
    switch (key) {
    case KEY_LEFT:
    case KEY_RIGHT:
    case ' ':
        fold(screen, key);
        break;
    case '\r':
    case '\n':
    case KEY_ENTER:
        screen->details = !screen->details;
        select_line(screen, (long)screen->selected);
        break;
    case '<':
    case '>':
        shift_sort(screen, key == '>' ? 1 : view->n_columns - 1);
        break;
    case 't':
        view->tree = !view->tree;
        break;
    case 'r':
        view->reversed = !view->reversed;
        select_none(screen);
        break;
    case 'i':
        view->hide_idle = !view->hide_idle;
        break;
    case '/':
        screen->searching = true;
        break;
    case KEY_ESCAPE:
        view->search[0] = '\0';
        break;
    case '?':
    case 'h':
    case KEY_F(1):
        screen->help = true;
        break;
    case KEY_REDRAW:
        clearok(curscr, true);
        break;
    default:
        break;
    }
}

bool screen_read_keys(struct screen *screen)
{
    for (int key; (key = getch()) != ERR;) {
        if (key == KEY_RESIZE)
            continue;
        if (screen->help)
            screen->help = false;
        else if (key == 'q' && !screen->searching)
            return false;
        else if (screen->searching && (key <= UCHAR_MAX || key == KEY_BACKSPACE || key == KEY_ENTER))
            edit_search(screen, key);
        else if (navigate(screen, key))
            continue;
        else
            command(screen, key);
        view_update(screen->view, screen->model);
        screen_settle(screen);
    }
    return true;
}
