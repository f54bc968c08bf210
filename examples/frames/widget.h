/* Widgets: a tree of managed records that is built anew for each frame, and never freed. */
#ifndef FRAMES_WIDGET_H
#define FRAMES_WIDGET_H

#include <SDL.h>
#include <cay/cay.h>

#define CLEAR UINT32_MAX /* any other colour is 0xRRGGBB */

/* A box, or a label if it has text. Its rectangle is relative to its parent's. */
CAY_RECORD(widget, CAY_REF(widget, first_child), CAY_REF(widget, last_child), CAY_REF(widget, next),
           CAY_REF(cay_string, text), CAY_RAW(SDL_Rect, rect), CAY_FIELD(uint32_t, colour));

/* Both add to `parent`, on top of its earlier children. It may be NULL. */
widget *add_box(widget *parent, int x, int y, int width, int height, uint32_t colour);
widget *add_label(widget *parent, int x, int y, int scale, uint32_t colour, cay_string *text);

/* Moves a widget so that it ends where it began. */
static inline void align_right(widget *moved) { cay_raw(moved, rect).x -= cay_raw(moved, rect).w; }

void widget_paint(const widget *tree, SDL_Surface *surface, int x, int y);

/* The colour that is `fraction` of the way from one to the other. */
uint32_t blend_colours(uint32_t from, uint32_t to, double fraction);

#endif
