/* Builds and paints the widget tree. */
#include "widget.h"

#include "font.h"

widget *add_box(widget *parent, int x, int y, int width, int height, uint32_t colour) {
    widget *created = cay_new(widget);
    cay_raw(created, rect) = (SDL_Rect){x, y, width, height};
    created->colour = colour;
    if (!parent) return created;
    if (parent->last_child)
        cay_set(parent->last_child, next, created);
    else
        cay_set(parent, first_child, created);
    cay_set(parent, last_child, created);
    return created;
}

widget *add_label(widget *parent, int x, int y, int scale, uint32_t colour, cay_string *text) {
    int width = (int)cay_length(text) * FONT_ADVANCE * scale;
    widget *created = add_box(parent, x, y, width, FONT_HEIGHT * scale, colour);
    cay_set(created, text, text);
    return created;
}

void widget_paint(const widget *tree, SDL_Surface *surface, int x, int y) {
    SDL_Rect rect = cay_raw(tree, rect);
    rect.x += x;
    rect.y += y;
    if (tree->text)
        font_draw(surface, rect.x, rect.y, rect.h / FONT_HEIGHT, tree->colour,
                  cay_chars(tree->text));
    else if (tree->colour != CLEAR)
        SDL_FillRect(surface, &rect, tree->colour);
    for (const widget *child = tree->first_child; child; child = child->next)
        widget_paint(child, surface, rect.x, rect.y);
}

uint32_t blend_colours(uint32_t from, uint32_t to, double fraction) {
    uint32_t mixed = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        double first = from >> shift & 255, second = to >> shift & 255;
        mixed |= (uint32_t)(first + (second - first) * fraction) << shift;
    }
    return mixed;
}
