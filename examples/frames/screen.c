/* Builds each frame's widgets from the application state. */
#include "app.h"

#include <inttypes.h>
#include <math.h>

enum {
    PAGE = 0x11151b,
    CARD = 0x1a2029,
    RULE = 0x2c3542,
    INK = 0xe5e9ef,
    FAINT = 0x98a3b3,
    OLD = 0x5d9be0,
    YOUNG = 0x45c9b5,
    LARGE = 0xb58cf0,
    LATE = 0xf0855c
};

/* A card's content starts PAD from its left and HEAD from its top. */
enum { GAP = 12, PAD = 10, HEAD = 32, TOP = 40, FULL_WIDTH = WINDOW_WIDTH - 2 * GAP };
enum { HALF_WIDTH = PICTURE_WIDTH + 2 * PAD, PLOT_HEIGHT = 64, MAP_HEIGHT = 36 };

static widget *add_card(widget *root, SDL_Rect rect, cay_string *title, cay_string *subtitle) {
    widget *panel = add_box(root, rect.x, rect.y, rect.w, rect.h, CARD);
    add_label(panel, PAD, PAD, 2, INK, title);
    align_right(add_label(panel, rect.w - PAD, PAD + 4, 1, FAINT, subtitle));
    return panel;
}

/* Writes a small label at `x`, and returns where it ends. */
static int add_text(widget *parent, int x, int y, uint32_t colour, const char *text) {
    return x + cay_raw(add_label(parent, x, y, 1, colour, cay_string_new(text)), rect).w;
}

static void add_header(widget *root, const app *a) {
    static const char *const keys[][2] = {{"Space", " pause"},
                                          {"   Up/Down", " widgets"},
                                          {"   Left/Right", " zoom"},
                                          {"   W", " workers or UI thread"},
                                          {"   Q", " quit"}};
    bool on_ui = a->picture.on_ui_thread;
    add_label(root, GAP, 13, 2, INK, cay_string_new("cay-frames"));
    add_label(root, GAP + 140, 13, 2, a->paused || on_ui ? LATE : YOUNG,
              cay_string_new(a->paused ? "paused"
                             : on_ui   ? "work on the UI thread"
                                       : "work on workers"));
    widget *hints = add_box(root, WINDOW_WIDTH - GAP, 20, 0, 0, CLEAR);
    for (size_t i = 0; i < SDL_arraysize(keys); i++) {
        int x = add_text(hints, cay_raw(hints, rect).w, 0, INK, keys[i][0]);
        cay_raw(hints, rect).w = add_text(hints, x, 0, FAINT, keys[i][1]);
    }
    align_right(hints);
}

static void add_legend(widget *root, int y) {
    int x = add_text(root, GAP, y, FAINT, "Each heap's size over five seconds, and its blocks: ");
    x = add_text(root, x, y, YOUNG, "young  ");
    x = add_text(root, x, y, OLD, "old  ");
    x = add_text(root, x, y, LARGE, "large object  ");
    add_text(root, x, y, FAINT, " A square is 32 KiB, and the fuller the brighter.");
}

static void add_tile_field(widget *parent, const app *a) {
    int rows = (int)sqrt((double)a->tiles * PICTURE_HEIGHT / PICTURE_WIDTH),
        columns = a->tiles / rows;
    int pitch = PICTURE_WIDTH / columns, size = pitch > 3 ? pitch - 1 : pitch + 1;
    double time = (double)a->frames / 30;
    for (int row = 0; row < rows; row++) {
        widget *line = add_box(parent, PAD, HEAD + row * PICTURE_HEIGHT / rows, 0, 0, CLEAR);
        double sway = 2 * sin(5.0 * row / rows + time);
        for (int column = 0; column < columns; column++) {
            double wave = sin(14.0 * column / columns + sway - 2 * time);
            add_box(line, column * PICTURE_WIDTH / columns, 0, size, size,
                    blend_colours(RULE, wave > 0 ? YOUNG : OLD, wave * wave));
        }
    }
}

static void add_bar(widget *plot, int x, int width, double fraction, uint32_t colour) {
    int height = (int)ceil(fmin(fraction, 1) * cay_raw(plot, rect).h);
    if (height > 0) add_box(plot, x, cay_raw(plot, rect).h - height, width, height, colour);
}

static int add_frame_times(widget *root, int y, const app *a) {
    const double frame_ms_target = 1e3 / FRAME_RATE;
    double longest = 0;
    for (int i = 0; i < FRAME_SAMPLES; i++) longest = fmax(longest, a->frame_ms[i]);
    widget *panel =
        add_card(root, (SDL_Rect){GAP, y, FULL_WIDTH, HEAD + PLOT_HEIGHT + PAD},
                 cay_string_new("Frame times"),
                 cay_string_format("last %.1f ms   longest %.1f ms   the line is a frame, %.1f ms",
                                   a->frame_ms[FRAME_SAMPLES - 1], longest, frame_ms_target));
    widget *plot = add_box(panel, PAD, HEAD, FULL_WIDTH - 2 * PAD, PLOT_HEIGHT, PAGE);
    for (int i = 0; i < FRAME_SAMPLES; i++)
        add_bar(plot, 3 * i, 2, a->frame_ms[i] / frame_ms_target * 0.75,
                a->frame_ms[i] > frame_ms_target ? LATE : YOUNG);
    add_box(plot, 0, PLOT_HEIGHT / 4, cay_raw(plot, rect).w, 1, FAINT);
    return cay_raw(panel, rect).h;
}

static void add_heap_plot(widget *plot, const heap_view *view) {
    const int label_height = 13;
    double top = 1;
    for (int i = 0; i < HEAP_SAMPLES; i++)
        while (top < view->samples[i].used) top *= 2;
    add_box(plot, 0, label_height, cay_raw(plot, rect).w, 1, RULE);
    widget *bars = add_box(plot, 0, label_height, cay_raw(plot, rect).w,
                           cay_raw(plot, rect).h - label_height, CLEAR);
    for (int i = 0; i < HEAP_SAMPLES; i++) {
        add_bar(bars, i, 1, view->samples[i].used / top, YOUNG);
        add_bar(bars, i, 1, view->samples[i].old / top, OLD);
    }
    add_label(plot, 3, 3, 1, FAINT, cay_string_format("%.0f MiB", top));
}

/* A square for each block, brighter the fuller it is. They shrink to fit. */
static void add_block_map(widget *map, const cay_bytes *list) {
    const cay_block_info *blocks = (const void *)cay_data(list);
    int count = (int)(cay_length(list) / sizeof *blocks), pitch = 9;
    while (pitch > 1 && cay_raw(map, rect).w / pitch * (cay_raw(map, rect).h / pitch) < count)
        pitch--;
    int columns = cay_raw(map, rect).w / pitch, size = pitch > 2 ? pitch - 1 : pitch;
    for (int i = 0; i < count && blocks[i].address && i / columns * pitch < cay_raw(map, rect).h;
         i++)
        add_box(map, i % columns * pitch, i / columns * pitch, size, size,
                blend_colours(RULE,
                              blocks[i].large   ? LARGE
                              : blocks[i].young ? YOUNG
                                                : OLD,
                              (double)blocks[i].used_bytes / CAY_BLOCK_BYTES));
}

static void add_heap_card(widget *root, int y, int index, const heap_view *view) {
    const int width = HEAP_SAMPLES + 2 * PAD, map_y = HEAD + PLOT_HEIGHT + 6;
    const cay_heap_stats *stats = &view->stats;
    bool is_unused = cay_port_equal(view->isolate, (cay_port){0});
    widget *panel = add_card(
        root,
        (SDL_Rect){GAP + index * (FULL_WIDTH - width) / WORKERS, y, width, map_y + MAP_HEIGHT + 22},
        index ? cay_string_format("Worker %d", index) : cay_string_new("UI heap"),
        is_unused ? cay_string_new("not running")
                  : cay_string_format("%.1f MiB", (double)stats->used_bytes / 0x1p20));
    add_heap_plot(add_box(panel, PAD, HEAD, HEAP_SAMPLES, PLOT_HEIGHT, PAGE), view);
    if (is_unused) return;
    if (view->blocks && stats->used_bytes)
        add_block_map(add_box(panel, PAD, map_y, HEAP_SAMPLES, MAP_HEIGHT, CLEAR), view->blocks);
    int foot = cay_raw(panel, rect).h - 16;
    widget *young = add_label(panel, PAD, foot, 1, YOUNG,
                              cay_string_format("%" PRIu64 " young ", stats->young_collections));
    add_label(panel, PAD + cay_raw(young, rect).w, foot, 1, OLD,
              cay_string_format("%" PRIu64 " old", stats->old_collections));
    align_right(
        add_label(panel, width - PAD, foot, 1, FAINT,
                  cay_string_format("longest pause %.2f ms", (double)stats->pause_longest / 1e6)));
}

widget *screen_draw(const app *a) {
    const picture *p = &a->picture;
    widget *root = add_box(NULL, 0, 0, WINDOW_WIDTH, WINDOW_HEIGHT, PAGE);
    add_header(root, a);
    SDL_Rect half = {GAP, TOP, HALF_WIDTH, HEAD + PICTURE_HEIGHT + PAD};
    add_card(root, half, cay_string_new("Picture"),
             cay_string_format("zoom %d   %d bands to come   %u jobs cancelled", p->depth,
                               p->bands_missing, p->cancelled));
    half.x = WINDOW_WIDTH - GAP - HALF_WIDTH;
    add_tile_field(add_card(root, half, cay_string_format("%d widgets", a->tiles),
                            cay_string_format("made anew each frame, %.0f MiB/s",
                                              (double)FRAME_RATE * a->tiles *
                                                  (sizeof(widget) + sizeof(void *)) / 0x1p20)),
                   a);
    int y = TOP + half.h + GAP;
    y += add_frame_times(root, y, a) + GAP;
    for (int i = 0; i < HEAPS; i++) add_heap_card(root, y, i, &a->heaps[i]);
    add_legend(root, WINDOW_HEIGHT - 16);

    widget_paint(root, a->canvas, 0, 0);
    SDL_BlitSurface(p->pixels, NULL, a->canvas, &(SDL_Rect){.x = GAP + PAD, .y = TOP + HEAD});
    return root;
}
