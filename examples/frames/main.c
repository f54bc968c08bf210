/* SDL's loop has the thread, and Cay is pumped from it. */
#include "app.h"

#include <inttypes.h>

enum { MIN_TILES = 500, INITIAL_TILES = 4000, MAX_TILES = 64000, RETAIN_INTERVAL = 8 };

#define PUMP_TIME_LIMIT CAY_MS(2)
#define IDLE_MARGIN CAY_MS(1)

static const char usage[] = "usage: cay-frames\n\n"
                            "  space         pause\n"
                            "  up, down      more or fewer widgets in each frame\n"
                            "  left, right   zoom the picture\n"
                            "  w             compute it on workers, or on the UI thread\n"
                            "  q, escape     quit\n";

/* On any thread. */
static void wake_loop(void *context) { SDL_PushEvent(&(SDL_Event){.type = SDL_USEREVENT}); }

static void on_key(app *a, SDL_Keycode key) {
    switch (key) {
    case SDLK_SPACE: a->paused = !a->paused; break;
    case SDLK_UP: a->tiles = SDL_min(a->tiles * 2, MAX_TILES); break;
    case SDLK_DOWN: a->tiles = SDL_max(a->tiles / 2, MIN_TILES); break;
    case SDLK_LEFT: picture_zoom(&a->picture, -1); break;
    case SDLK_RIGHT: picture_zoom(&a->picture, 1); break;
    case SDLK_w:
        a->picture.on_ui_thread = !a->picture.on_ui_thread;
        picture_zoom(&a->picture, 0);
        break;
    case SDLK_q:
    case SDLK_ESCAPE: a->quit = true; break;
    default: break;
    }
}

static void handle_events(void *context) {
    app *a = context;
    for (SDL_Event event; SDL_PollEvent(&event);) {
        if (event.type == SDL_QUIT) a->quit = true;
        if (event.type == SDL_KEYDOWN) on_key(a, event.key.keysym.sym);
        a->changed |= event.type == SDL_KEYDOWN || event.type == SDL_WINDOWEVENT;
    }
}

static void show_title(const app *a) {
    cay_string *title = cay_string_format(
        "cay-frames: %d widgets, %u pictures, %s%s", a->tiles, a->picture.finished,
        a->picture.on_ui_thread ? "on the UI thread" : "on workers", a->paused ? ", paused" : "");
    if (strcmp(SDL_GetWindowTitle(a->window), cay_chars(title)) != 0)
        SDL_SetWindowTitle(a->window, cay_chars(title));
}

static widget *present_frame(app *a) {
    a->heaps[0].blocks = heap_list_blocks();
    widget *tree = screen_draw(a);
    SDL_Surface *window_surface = SDL_GetWindowSurface(a->window);
    if (!window_surface || SDL_BlitSurface(a->canvas, NULL, window_surface, NULL))
        cay_fail("cannot draw: %s", SDL_GetError());
    SDL_UpdateWindowSurface(a->window);
    show_title(a);
    return tree;
}

static void draw_frame(void *context) {
    app *a = context;
    a->changed = false;
    if (a->paused) {
        present_frame(a);
        return;
    }
    uint64_t start = cay_now();
    picture_advance(&a->picture, start);
    widget *tree = present_frame(a);
    if (++a->frames % RETAIN_INTERVAL == 0)
        a->retained_trees[a->frames / RETAIN_INTERVAL % RETAINED_TREES] = tree;
    heaps_sample(a->heaps);
    memmove(a->frame_ms, a->frame_ms + 1, sizeof a->frame_ms - sizeof *a->frame_ms);
    a->frame_ms[FRAME_SAMPLES - 1] = (float)(cay_now() - start) / 1e6F;
}

/* Sleeps until there is an event, Cay needs a pump, or `deadline`. */
static void wait_until(uint64_t deadline) {
    uint64_t now = cay_now(), timeout = cay_pump_timeout();
    if (deadline != CAY_FOREVER) timeout = SDL_min(timeout, deadline > now ? deadline - now : 0);
    if (timeout == CAY_FOREVER)
        SDL_WaitEvent(NULL);
    else if (timeout)
        SDL_WaitEventTimeout(NULL, (int)SDL_min((timeout - 1) / CAY_MS(1) + 1, INT32_MAX));
}

static void start_picture(void *context) { picture_zoom(context, 0); }

/* What SDL's loop calls goes through cay_guarded, so that a failure ends the isolate cleanly.
 * The next pump then returns its status. */
static void run_event_loop(app *a) {
    cay_guarded(start_picture, &a->picture);
    for (uint64_t next_frame = cay_now(); !a->quit;) {
        cay_guarded(handle_events, a);
        int bands_missing = a->picture.bands_missing;
        if (cay_pump(PUMP_TIME_LIMIT)) return;
        a->changed |= bands_missing != a->picture.bands_missing;
        uint64_t now = cay_now();
        if (now >= next_frame && (!a->paused || a->changed)) {
            next_frame = (now < next_frame + FRAME_TIME ? next_frame : now) + FRAME_TIME;
            cay_guarded(draw_frame, a);
            cay_idle(next_frame - IDLE_MARGIN);
        }
        if (!a->quit) wait_until(a->paused && !a->changed ? CAY_FOREVER : next_frame);
    }
}

static SDL_Surface *surface_new(int width, int height) {
    return SDL_CreateRGBSurfaceWithFormat(0, width, height, 32, SDL_PIXELFORMAT_RGB888);
}

static bool open_window(app *a) {
    if (SDL_Init(SDL_INIT_VIDEO)) return false;
    a->window = SDL_CreateWindow("cay-frames", SDL_WINDOWPOS_CENTERED, SDL_WINDOWPOS_CENTERED,
                                 WINDOW_WIDTH, WINDOW_HEIGHT, 0);
    a->canvas = surface_new(WINDOW_WIDTH, WINDOW_HEIGHT);
    a->picture.pixels = surface_new(PICTURE_WIDTH, PICTURE_HEIGHT);
    return a->window && a->canvas && a->picture.pixels;
}

static bool run_attached(app *a) {
    cay_attach_options options = {.run = {.main.name = "ui", .workers = WORKERS},
                                  .wake = wake_loop};
    if (cay_attach(&options)) {
        fprintf(stderr, "cay-frames: %s\n", cay_error_detail());
        return false;
    }
    run_event_loop(a);
    cay_heap_stats stats = cay_stats();
    printf("%" PRIu64 " frames, %u pictures, %u jobs cancelled; the UI's heap had %" PRIu64
           " collections and %" PRIu64 " pauses, the longest %.2f ms\n",
           a->frames, a->picture.finished, a->picture.cancelled,
           stats.young_collections + stats.old_collections, stats.pauses,
           (double)stats.pause_longest / 1e6);
    return cay_detach() == CAY_OK;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        bool help = strcmp(argv[1], "--help") == 0;
        if (!help) fprintf(stderr, "cay-frames: unexpected argument '%s'\n", argv[1]);
        fputs(usage, help ? stdout : stderr);
        return help ? 0 : 2;
    }
    app a = {.tiles = INITIAL_TILES, .picture.depth = 6};
    a.picture.heaps = a.heaps;
    bool opened = open_window(&a);
    if (!opened) fprintf(stderr, "cay-frames: cannot open a window: %s\n", SDL_GetError());
    bool succeeded = opened && run_attached(&a);
    SDL_FreeSurface(a.picture.pixels);
    SDL_FreeSurface(a.canvas);
    SDL_Quit();
    return !succeeded;
}
