/* A small font of letters and digits, so that the example needs no font library. */
#ifndef FRAMES_FONT_H
#define FRAMES_FONT_H

#include <SDL.h>

enum { FONT_ADVANCE = 6, FONT_HEIGHT = 7 }; /* at a scale of 1 */

void font_draw(SDL_Surface *surface, int x, int y, int scale, uint32_t colour, const char *text);

#endif
