/* A run's losses and accuracy as an SVG file, which needs no script, font or other file. */
#include "train/fit.h"

#include "base/draft.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>

enum { WIDTH = 720, PANEL_HEIGHT = 330, LEFT = 70, RIGHT = 700, TOP = 50, BOTTOM = 280 };
enum { MOST_POINTS = 1000, MOST_MARKS = 50, MOST_TICKS = 8 };

static const struct {
    const char *name, *colour;
} styles[CURVE_COUNT] = {[CURVE_STEP_LOSS] = {"loss of a step", "#b3d4ea"},
                         [CURVE_LOSS] = {"loss of an epoch", "#0072b2"},
                         [CURVE_VALIDATION_LOSS] = {"validation loss", "#d55e00"},
                         [CURVE_ACCURACY] = {"validation accuracy, %", "#009e73"}};

typedef struct axis {
    double low, high, tick;
} axis;

typedef struct panel {
    draft *file;
    axis x, y;
} panel;

ferry_status fit_plot_point(fit_run *run, fit_measure measure, double number) {
    const ferry_progress *place = &run->report.progress;
    const fit_point point = {(double)place->epoch + (double)place->sample / (double)place->samples,
                             number};
    if (!run->given.plot || !isfinite(number) ||
        LIST_PUSH(&run->memory, run->curves[measure], point))
        return FERRY_OK;
    return FAIL_NO_MEMORY(run->error);
}

FERRY_PRINTF(2, 3) static void print(draft *file, const char *format, ...) {
    char text[256];
    va_list list;
    va_start(list, format);
    int length = vsnprintf(text, sizeof text, format, list);
    va_end(list);
    draft_append(file, text, length < (int)sizeof text ? (size_t)length : sizeof text - 1);
}

/* Ticks are 1, 2 or 5 times a power of ten. */
static axis axis_around(double low, double high) {
    double range = fmax(high - low, fmax(fabs(high) * 1e-3, 1e-30));
    double tick = pow(10, floor(log10(range / MOST_TICKS))), needed = range / MOST_TICKS / tick;
    tick *= needed <= 1 ? 1 : needed <= 2 ? 2 : needed <= 5 ? 5 : 10;
    low = floor(low / tick) * tick;
    return (axis){low, fmax(ceil(high / tick) * tick, low + tick), tick};
}

static double x_of(const panel *self, double epoch) {
    return LEFT + (RIGHT - LEFT) * (epoch - self->x.low) / (self->x.high - self->x.low);
}

static double y_of(const panel *self, double number) {
    return BOTTOM - (BOTTOM - TOP) * (number - self->y.low) / (self->y.high - self->y.low);
}

static void draw_axes(const panel *self) {
    for (int i = 0; i <= lround((self->y.high - self->y.low) / self->y.tick); i++) {
        double number = self->y.low + i * self->y.tick, y = y_of(self, number);
        print(self->file,
              "<path d='M%d %.1fH%d' stroke='#ddd'/><text x='%d' y='%.1f' "
              "text-anchor='end'>%g</text>\n",
              LEFT, y, RIGHT, LEFT - 8, y + 4, number);
    }
    for (int i = 0; i <= lround((self->x.high - self->x.low) / self->x.tick); i++) {
        double epoch = self->x.low + i * self->x.tick;
        print(self->file, "<text x='%.1f' y='%d' text-anchor='middle'>%g</text>\n",
              x_of(self, epoch), BOTTOM + 18, epoch);
    }
    print(self->file, "<text x='%d' y='%d' text-anchor='middle'>epoch</text>\n", (LEFT + RIGHT) / 2,
          BOTTOM + 38);
}

/* A long curve is drawn as the means of runs of its points. */
static void draw_curve(const panel *self, const fit_curve *curve, fit_measure measure, int place) {
    const int32_t together = (curve->count - 1) / MOST_POINTS + 1;
    const char *colour = styles[measure].colour;
    print(self->file, "<polyline fill='none' stroke='%s' stroke-width='1.5' points='", colour);
    for (int32_t first = 0; first < curve->count; first += together) {
        int32_t count = curve->count - first < together ? curve->count - first : together;
        fit_point sum = {0};
        for (const fit_point *at = curve->items + first; at < curve->items + first + count; at++)
            sum = (fit_point){sum.epoch + at->epoch, sum.number + at->number};
        print(self->file, "%.1f,%.1f ", x_of(self, sum.epoch / count),
              y_of(self, sum.number / count));
    }
    print(self->file, "'/>\n");
    for (int32_t i = 0;
         measure != CURVE_STEP_LOSS && curve->count <= MOST_MARKS && i < curve->count; i++)
        print(
            self->file,
            "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'><title>epoch %g: %.4g</title></circle>\n",
            x_of(self, curve->items[i].epoch), y_of(self, curve->items[i].number), colour,
            curve->items[i].epoch, curve->items[i].number);
    print(self->file,
          "<path d='M%d 20h20' stroke='%s' stroke-width='3'/><text x='%d' y='24'>%s</text>\n",
          LEFT + 150 * place, colour, LEFT + 150 * place + 26, styles[measure].name);
}

static void draw_panel(const fit_run *run, draft *file, int row, fit_measure first,
                       fit_measure end) {
    const fit_curve *steps = &run->curves[CURVE_STEP_LOSS];
    double low = INFINITY, high = -INFINITY, best = (double)run->report.best_epoch;
    for (const fit_curve *curve = run->curves + first; curve < run->curves + end; curve++)
        for (int32_t i = 0; i < curve->count; i++) {
            low = fmin(low, curve->items[i].number);
            high = fmax(high, curve->items[i].number);
        }
    const panel self = {
        file, axis_around(ceil(steps->items[0].epoch) - 1, steps->items[steps->count - 1].epoch),
        axis_around(low, high)};
    print(file, "<g transform='translate(0 %d)'>\n", row * PANEL_HEIGHT);
    draw_axes(&self);
    if (best > 0 && best >= self.x.low)
        print(file,
              "<path d='M%.1f %dV%d' stroke='#555' stroke-dasharray='4'/>"
              "<text x='%.1f' y='%d' text-anchor='middle'>best</text>\n",
              x_of(&self, best), TOP, BOTTOM, x_of(&self, best), TOP - 6);
    for (fit_measure measure = first; measure < end; measure++)
        if (run->curves[measure].count)
            draw_curve(&self, &run->curves[measure], measure, (int)(measure - first));
    print(file, "</g>\n");
}

static void draw(const fit_run *run, draft *file) {
    const bool has_accuracy = run->curves[CURVE_ACCURACY].count;
    print(file,
          "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' font-family='sans-serif' "
          "font-size='12'>\n<title>Training</title><rect width='100%%' height='100%%' "
          "fill='#fff'/>\n",
          WIDTH, PANEL_HEIGHT * (1 + has_accuracy));
    draw_panel(run, file, 0, CURVE_STEP_LOSS, CURVE_ACCURACY);
    if (has_accuracy)
        draw_panel(run, file, 1, CURVE_ACCURACY, CURVE_COUNT);
    print(file, "</svg>\n");
}

ferry_status fit_write_plot(fit_run *run, ferry_error *error) {
    if (!run->curves[CURVE_STEP_LOSS].count)
        return FERRY_OK;
    /* The app's locale may write a comma for the decimal point. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    draft *file = POOL_NEW(&run->memory, draft, 1);
    ferry_status status =
        plain && file ? draft_open(file, run->given.plot, error) : FAIL_NO_MEMORY(error);
    if (status == FERRY_OK) {
        locale_t before = uselocale(plain);
        draw(run, file);
        uselocale(before);
        status = draft_finish(file, FERRY_OK, error);
    }
    if (plain)
        freelocale(plain);
    return status;
}
