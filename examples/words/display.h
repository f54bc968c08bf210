/* The 120 Hz tick, and all that cay-words writes to standard error. */
#ifndef WORDS_DISPLAY_H
#define WORDS_DISPLAY_H

#include "words.h"

typedef struct display display;

/* Starts the tick, which does not keep the isolate alive. On a terminal it draws a progress bar. */
display *display_new(void);

void display_progress(display *self, const progress *increment);

/* Names each path once, however many of its ranges fail. */
void display_path_error(display *self, const path_error *error);

/* Takes the bar off the terminal permanently. The tick continues. */
void display_hide_bar(display *self);

/* `final_stats` is a list of each isolate's statistics. */
void display_summary(display *self, const cay_list *final_stats, uint64_t words, size_t distinct);

#endif
