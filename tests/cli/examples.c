#include "shell.h"

#include <stdio.h>

/* Stripes of a given width, across or down. */
static void write_stripes(const char *direction, int width) {
    uint8_t pixels[56][56];
    for (int y = 0; y < 56; y++)
        for (int x = 0; x < 56; x++)
            pixels[y][x] = (*direction == 'a' ? y : x) / width % 2 ? 230 : 20;
    char name[32];
    snprintf(name, sizeof name, "%s%d.png", direction, width);
    write_png(name, 56, 56, 1, pixels[0]);
}

TEST(a_personalised_model_classifies_pictures_it_has_not_seen) {
    for (int width = 4; width <= 8; width += 2) {
        write_stripes("across", width);
        write_stripes("down", width);
    }
    EXPECT("make_cnn cnn.tflite && personalise cnn.tflite mine.tflite 255 "
           "0 across4.png 0 across8.png 1 down4.png 1 down8.png",
           0, "step 200");
    const char *lines =
        EXPECT("classify mine.tflite 255 across6.png down6.png", 0, "across6.png: class 0").out;
    ck_assert(strstr(lines, "down6.png: class 1"));
    EXPECT("classify mine.tflite 255 missing.png", 1, "missing.png");
}
