/* cay-frames: a window whose thread is an attached isolate. main.c has the loop and the keys, and
 * screen.c turns this state into widgets. */
#ifndef FRAMES_APP_H
#define FRAMES_APP_H

#include "picture.h"
#include "widget.h"

enum { WINDOW_WIDTH = 986, WINDOW_HEIGHT = 636, FRAME_SAMPLES = 314, RETAINED_TREES = 8 };

#define FRAME_RATE 60
#define FRAME_TIME (CAY_SECONDS(1) / FRAME_RATE)

/* It lives on the stack, so the objects that it points to need no retaining. */
typedef struct app {
    SDL_Window *window;
    SDL_Surface *canvas;
    bool quit, paused;
    bool changed; /* a frame is due even while paused */
    int tiles;    /* widgets in the animated field: the allocation rate */

    picture picture;
    heap_view heaps[HEAPS];
    uint64_t frames;
    float frame_ms[FRAME_SAMPLES]; /* oldest first */
    widget
        *retained_trees[RETAINED_TREES]; /* like an undo history: these grow old before they die */
} app;

/* Builds the frame's tree, paints it on the canvas, and returns it. */
widget *screen_draw(const app *);

#endif
