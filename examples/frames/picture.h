/* A view of the Mandelbrot set, which workers compute in bands. */
#ifndef FRAMES_PICTURE_H
#define FRAMES_PICTURE_H

#include "heaps.h"
#include <SDL.h>

enum { PICTURE_WIDTH = 456, PICTURE_HEIGHT = 240, PICTURE_BANDS = 24 };

typedef struct picture {
    SDL_Surface *pixels;
    heap_view *heaps; /* gets the workers' block maps, which come back with their bands */
    bool on_ui_thread;

    int depth; /* of the zoom */
    int bands_missing;
    cay_task task;
    uint64_t finished_at;
    unsigned finished, cancelled; /* pictures, and jobs */
} picture;

/* Changes the view by some steps, or none, and starts on it. The old view's jobs are cancelled. */
void picture_zoom(picture *, int steps);

/* Once a frame. Moves on from a view that has been shown for a while, and does the UI's share of
 * the work, which is all of it or none. */
void picture_advance(picture *, uint64_t now);

#endif
