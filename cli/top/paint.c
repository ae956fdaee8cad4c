#include "cli/top/paint.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <wchar.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

/* A trail is scaled to at least this share of a CPU, so that noise stays low. */
#define TRAIL_FLOOR 0.05

#define PLAIN_MAX 64

static const struct {
    short color; /* -1 for the terminal's own */
    attr_t colored, plain;
} styles[] = {
    [STYLE_PLAIN] = {-1, A_NORMAL, A_NORMAL},
    [STYLE_FAINT] = {-1, A_DIM, A_DIM},
    [STYLE_STRONG] = {-1, A_BOLD, A_BOLD},
    [STYLE_HEADING] = {COLOR_GREEN, A_REVERSE, A_UNDERLINE},
    [STYLE_SORTED] = {COLOR_YELLOW, A_REVERSE, A_UNDERLINE | A_BOLD},
    [STYLE_SELECTED] = {COLOR_CYAN, A_REVERSE, A_REVERSE},
    [STYLE_TRAIL] = {COLOR_GREEN, A_NORMAL, A_NORMAL},
    [STYLE_WARNING] = {COLOR_RED, A_BOLD, A_BOLD},
};

int paint_open(struct reason *reason)
{
    setlocale(LC_CTYPE, "");
    if (!newterm(NULL, stdout, stdin))
        return reason_set(reason, -ENOTTY, "the terminal \"%s\" is not known: set TERM, or use --batch",
                          getenv("TERM") ?: "");
    /* Until its first endwin(), ncurses makes a system call for each move of the cursor. */
    endwin();
    refresh();
    cbreak();
    noecho();
    nonl();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    typeahead(-1);
    set_escdelay(50);
    curs_set(0);
    if (!*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK) {
        use_default_colors();
        for (short style = 1; style < (short)ARRAY_SIZE(styles); style++)
            init_pair(style, styles[style].color, -1);
    }
    return 0;
}

void paint_close(void)
{
    endwin();
    delscreen(set_term(NULL));
}

bool paint_has_unicode(void)
{
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

void paint_style(enum style style)
{
    attrset(COLORS > 0 ? styles[style].colored | COLOR_PAIR(style) : styles[style].plain);
}

int paint_room(void)
{
    return COLS - 1 - getcurx(stdscr);
}

/* Characters without a width, such as those that turn the direction of writing, become question marks. */
static size_t widen(const char *text, wchar_t *wide, int *cells)
{
    mbstate_t state = {0};
    size_t count = 0;
    for (const char *end = text + strlen(text); text < end; count++) {
        size_t size = mbrtowc(&wide[count], text, (size_t)(end - text), &state);
        bool valid = size <= MB_LEN_MAX;
        if (!valid || wcwidth(wide[count]) < 1)
            wide[count] = L'?';
        if (!valid)
            state = (mbstate_t){0};
        text += valid ? size : 1;
        *cells += wcwidth(wide[count]);
    }
    return count;
}

static bool is_plain(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

static int paint_any_text(const char *text, int width)
{
    AUTO(buffer_release) struct buffer printable = {0};
    text_add_printable(&printable, text, strlen(text));
    AUTO(freep) wchar_t *wide = calloc(printable.size + 1, sizeof *wide);
    if (!wide || !buffer_string(&printable) || width <= 0)
        return 0;
    int cells = 0, start = getcurx(stdscr);
    size_t count = widen(printable.data, wide, &cells), head = 0, tail = count;
    if (cells <= width) {
        addwstr(wide);
        return cells;
    }
    for (cells = 1; cells + wcwidth(wide[head]) <= width / 3 + 1 && width > 2; head++)
        cells += wcwidth(wide[head]);
    while (cells + wcwidth(wide[tail - 1]) <= width)
        cells += wcwidth(wide[--tail]);
    wide[head] = L'\0';
    addwstr(wide);
    addstr(paint_has_unicode() ? "…" : "~");
    addwstr(wide + tail);
    return getcurx(stdscr) - start;
}

/* Most of a screen is numbers, and ncurses copies whole cells many times faster than it adds characters. */
int paint_text(const char *text, int width)
{
    chtype cells[PLAIN_MAX];
    int size = (int)strnlen(text, PLAIN_MAX);
    width = MIN(width, paint_room());
    if (size > width || size == PLAIN_MAX || !is_plain(text))
        return paint_any_text(text, width);
    for (int i = 0; i < size; i++)
        cells[i] = (chtype)text[i] | (chtype)getattrs(stdscr);
    addchnstr(cells, size);
    move(getcury(stdscr), getcurx(stdscr) + size);
    return size;
}

void paint_format(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    paint_text(text, COLS);
}

void paint_to_edge(void)
{
    hline(' ', COLS);
}

double paint_trail(const struct model *model, const struct node *node, enum scope scope, int width)
{
    /* A full block would join the line above. */
    static const wchar_t *const bars[] = {L" ._-=+*#", L" ▁▂▃▄▅▆▇"};
    float rates[TRAIL_LENGTH] = {0};
    double peak = 0;
    width = MAX(MIN(MIN(width, paint_room()), TRAIL_LENGTH), 0);
    for (int i = 0; node->trail && i < width; i++) {
        rates[i] = node->trail[(model->tick + TRAIL_LENGTH + 1 - width + i) % TRAIL_LENGTH][scope];
        peak = fmax(peak, rates[i]);
    }
    bool is_time = model->main_event >= 0 && model->events[model->main_event].is_time;
    double top = fmax(peak, is_time ? TRAIL_FLOOR * (double)NS_PER_S : 1);
    const wchar_t *heights = bars[paint_has_unicode()];
    wchar_t line[TRAIL_LENGTH];
    for (int i = 0; i < width; i++)
        line[i] = heights[(int)ceil(fmin(rates[i] / top, 1) * 7)];
    addnwstr(line, width);
    return peak;
}
