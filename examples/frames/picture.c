/* Computes the picture in bands, with a parallel map or on the UI thread. */
#include "picture.h"

#include "widget.h"
#include <math.h>

enum { BAND_ROWS = PICTURE_HEIGHT / PICTURE_BANDS, BAND_PIXELS = BAND_ROWS * PICTURE_WIDTH };
enum { DEPTHS = 24, SAMPLES_ACROSS = 2 };

#define SHOWN_FOR CAY_MS(300)
#define CENTRE_X (-0.743643887037151)
#define CENTRE_Y 0.131825904205330

/* One item's result. The buffer's pixels are transferred, not copied. */
CAY_RECORD(band, CAY_REF(cay_buffer, pixels), CAY_REF(cay_bytes, blocks),
           CAY_FIELD(cay_port, worker));

/* Boxed, as an interpreter would have it, so that the workers' heaps have something to show. */
CAY_RECORD(sample, CAY_REF(sample, next), CAY_FIELD(uint32_t, colour));

static uint32_t compute_colour(double x, double y, int max_steps) {
    static const uint32_t palette[] = {0x10203c, 0x2563a8, 0x45c9b5, 0xf4f1de, 0xf0a04b, 0x8c2f39};
    const int colours = sizeof palette / sizeof *palette;
    double re = 0, im = 0;
    for (int step = 1; step < max_steps; step++) {
        double next_re = re * re - im * im + x;
        im = 2 * re * im + y;
        re = next_re;
        if (re * re + im * im < 256) continue;
        double shade = 2 * log(step + 4 - log2(log(re * re + im * im)));
        return blend_colours(palette[(int)shade % colours], palette[((int)shade + 1) % colours],
                             shade - floor(shade));
    }
    return 0x0b0e13;
}

static sample *sample_pixel(int column, int row, int depth) {
    double pixel = 3.5 / PICTURE_WIDTH * pow(0.6, depth), part = pixel / SAMPLES_ACROSS;
    double x = CENTRE_X + (column - PICTURE_WIDTH / 2.0) * pixel;
    double y = CENTRE_Y + (row - PICTURE_HEIGHT / 2.0) * pixel;
    sample *samples = NULL;
    for (int down = 0; down < SAMPLES_ACROSS; down++) {
        for (int across = 0; across < SAMPLES_ACROSS; across++) {
            sample *added = cay_new(sample);
            added->colour = compute_colour(x + across * part, y + down * part, 200 + 60 * depth);
            cay_set(added, next, samples);
            samples = added;
        }
    }
    return samples;
}

static uint32_t get_mean_colour(const sample *samples) {
    uint32_t mean = 0;
    for (int count = 1; samples; samples = samples->next, count++)
        mean = blend_colours(mean, samples->colour, 1.0 / count);
    return mean;
}

/* It allocates as it goes, so a cancellation ends it promptly with no cay_poll. */
static void *compute_band(void *, size_t index, void *depth) {
    band *result = cay_new(band);
    cay_array *samples = cay_array_new(BAND_PIXELS);
    for (int i = 0; i < BAND_PIXELS; i++)
        cay_array_set(samples, i,
                      sample_pixel(i % PICTURE_WIDTH, (int)index * BAND_ROWS + i / PICTURE_WIDTH,
                                   (int)cay_to_int(depth)));
    cay_set(result, pixels, cay_buffer_new(BAND_PIXELS * sizeof(uint32_t)));
    uint32_t *pixels = (void *)cay_data(result->pixels);
    for (int i = 0; i < BAND_PIXELS; i++) pixels[i] = get_mean_colour(cay_array_get(samples, i));
    cay_set(result, blocks, heap_list_blocks());
    result->worker = heap_get_owner();
    return result;
}

static void show_band(picture *p, size_t index, const band *result) {
    char *rows = (char *)p->pixels->pixels + index * BAND_ROWS * p->pixels->pitch;
    memcpy(rows, cay_data(result->pixels), cay_length(result->pixels));
    cay_dispose(result->pixels);
    heap_view *view = heaps_find(p->heaps, result->worker);
    if (view) view->blocks = result->blocks;
}

static void finish_picture(picture *p) {
    p->bands_missing = 0;
    p->finished++;
    p->finished_at = cay_now();
}

/* The last band counts as missing until the picture is shown. */
static void on_progress(void *band_count, void *context) {
    ((picture *)context)->bands_missing = SDL_max(PICTURE_BANDS - (int)cay_to_int(band_count), 1);
}

/* A task completes as cancelled even if it had finished, so no stale picture is ever shown. */
static void on_bands(cay_status status, void *bands, void *context) {
    picture *p = context;
    p->cancelled += status == CAY_CANCELLED;
    if (status == CAY_CANCELLED) return;
    if (status) cay_fail("the picture failed: %s", cay_error_detail());
    for (size_t i = 0; i < PICTURE_BANDS; i++) show_band(p, i, cay_array_get(bands, i));
    finish_picture(p);
}

void picture_zoom(picture *p, int steps) {
    p->depth = (p->depth + steps + DEPTHS) % DEPTHS;
    p->bands_missing = PICTURE_BANDS;
    cay_cancel(p->task); /* a finished one is stale */
    cay_parallel_options options = {.argument = cay_from_int(p->depth), .progress = on_progress};
    if (!p->on_ui_thread && cay_parallel_map(compute_band, cay_from_int(PICTURE_BANDS), on_bands, p,
                                             &options, &p->task))
        cay_fail("cannot start the picture: %s", cay_error_detail());
}

void picture_advance(picture *p, uint64_t now) {
    if (!p->bands_missing && now - p->finished_at > SHOWN_FOR) picture_zoom(p, 1);
    if (!p->on_ui_thread || !p->bands_missing) return;
    for (size_t i = 0; i < PICTURE_BANDS; i++)
        show_band(p, i, compute_band(NULL, i, cay_from_int(p->depth)));
    finish_picture(p);
}
