/* Draws text in a built-in 5 by 7 bitmap font. */
#include "font.h"

enum { GLYPH_WIDTH = 5, DESCENT = 2 };

/* Each character is a row, from the top: a digit in base 32 whose bits are the pixels. */
static const char glyphs[128][FONT_HEIGHT + DESCENT + 1] = {
    ['A'] = "ehhvhhh",   ['B'] = "uhhuhhu",   ['C'] = "ehggghe",   ['D'] = "uhhhhhu",
    ['E'] = "vgguggv",   ['F'] = "vgguggg",   ['G'] = "ehgjhhf",   ['H'] = "hhhvhhh",
    ['I'] = "e44444e",   ['J'] = "11111he",   ['K'] = "hikokih",   ['L'] = "ggggggv",
    ['M'] = "hrllhhh",   ['N'] = "hpljhhh",   ['O'] = "ehhhhhe",   ['P'] = "uhhuggg",
    ['Q'] = "ehhhlid",   ['R'] = "uhhukih",   ['S'] = "fgge11u",   ['T'] = "v444444",
    ['U'] = "hhhhhhe",   ['V'] = "hhhhaa4",   ['W'] = "hhhllrh",   ['X'] = "hha4ahh",
    ['Y'] = "hha4444",   ['Z'] = "v1248gv",   ['a'] = "00e1fhf",   ['b'] = "gguhhhu",
    ['c'] = "00egghe",   ['d'] = "11fhhhf",   ['e'] = "00ehvge",   ['f'] = "68u8888",
    ['g'] = "00fhhhf1e", ['h'] = "gguhhhh",   ['i'] = "40c444e",   ['j'] = "2062222ic",
    ['k'] = "ggiksih",   ['l'] = "c44444e",   ['m'] = "00qllll",   ['n'] = "00uhhhh",
    ['o'] = "00ehhhe",   ['p'] = "00uhhhugg", ['q'] = "00fhhhf11", ['r'] = "00mpggg",
    ['s'] = "00fge1u",   ['t'] = "88u8896",   ['u'] = "00hhhhf",   ['v'] = "00hhha4",
    ['w'] = "00hhlla",   ['x'] = "00ha4ah",   ['y'] = "00hhhhf1e", ['z'] = "00v248v",
    ['0'] = "ehjlphe",   ['1'] = "4c4444e",   ['2'] = "eh168gv",   ['3'] = "u11e11u",
    ['4'] = "26aiv22",   ['5'] = "vgu11he",   ['6'] = "68guhhe",   ['7'] = "v124444",
    ['8'] = "ehhehhe",   ['9'] = "ehhf12c",   ['\''] = "44",       [':'] = "0004004",
    ['.'] = "0000004",   [','] = "0000048",   ['-'] = "000e000",   ['/'] = "11248gg"};

static void draw_glyph(SDL_Surface *surface, int x, int y, int scale, uint32_t colour,
                       const char *rows) {
    for (; *rows; rows++, y += scale) {
        int bits = *rows <= '9' ? *rows - '0' : *rows - 'a' + 10;
        for (int column = 0; column < GLYPH_WIDTH; column++)
            if (bits >> (GLYPH_WIDTH - 1 - column) & 1)
                SDL_FillRect(surface, &(SDL_Rect){x + column * scale, y, scale, scale}, colour);
    }
}

void font_draw(SDL_Surface *surface, int x, int y, int scale, uint32_t colour, const char *text) {
    for (; *text; text++, x += FONT_ADVANCE * scale)
        draw_glyph(surface, x, y, scale, colour, glyphs[*text & 127]);
}
