/* Data files that change while the command uses them. */
#include "data/file.h"
#include "shell.h"

#include <stdio.h>
#include <unistd.h>

enum { FEATURES = 4096, FEW = 8, MANY = LARGEST_COPIED_FILE_BYTES / FEATURES / 4 + 1 };

/* The log is a pipe that is drained only after `change`, so the run cannot end before it. */
#define WHILE_TRAINING(line, change)                                                               \
    "mkfifo pipe; " line " --log pipe & "                                                          \
    "{ read -r line; " change "; cat; } <pipe >/dev/null; wait $!"

#define TRAIN "ferry train m.tflite -i x.npy --target y.npy --loss cce --batch 1 "

/* The first sample is random, and the others are a hole in the file. */
static void save_task(int32_t samples) {
    save_classifier("m.tflite", FERRY_SHAPE(1, FEATURES), 2);
    write_array("y.npy", FERRY_INT32, FERRY_SHAPE(samples), test_allocate((size_t)samples * 4));
    char header[80];
    snprintf(header, sizeof header, "{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d)}",
             samples, FEATURES);
    float first[FEATURES];
    random_floats(&(test_random){1}, first, FEATURES, -0.1F, 0.1F);
    write_npy("x.npy", header, first, sizeof first);
    size_t bytes;
    read_file("x.npy", &bytes);
    bytes += (size_t)(samples - 1) * sizeof first;
    ck_assert_int_eq(truncate(test_path("x.npy"), (off_t)bytes), 0);
}

TEST(training_goes_on_with_the_old_samples_of_a_small_file) {
    save_task(FEW);
    EXPECT(TRAIN "--epochs 400 --export whole.tflite", 0, "");
    EXPECT(WHILE_TRAINING(TRAIN "--epochs 400 --export t.tflite", ": >x.npy; : >y.npy"), 0, "");
    EXPECT("cmp t.tflite whole.tflite", 0, "");
}

static const char *const changes[] = {
    WHILE_TRAINING(TRAIN "--export t.tflite", ": >x.npy"),
    WHILE_TRAINING(TRAIN "--export t.tflite",
                   "echo 123 | dd of=x.npy bs=1k seek=99 conv=notrunc status=none"),
};

TEST_LOOP(a_large_file_that_changes_ends_training_with_a_checkpoint_that_resumes,
          COUNT_OF(changes)) {
    save_task(MANY);
    EXPECT(TRAIN "--export whole.tflite", 0, "");
    outcome ended = EXPECT(changes[iteration], 1, "x.npy: it changed while it was in use");
    ck_assert_ptr_nonnull(strstr(ended.err, "--resume t.tflite.checkpoint"));
    save_task(MANY);
    EXPECT(TRAIN "--export t.tflite --resume t.tflite.checkpoint && cmp t.tflite whole.tflite", 0,
           "");
}

TEST(a_picture_that_changes_ends_training_with_its_name) {
    save_classifier("m.tflite", FERRY_SHAPE(1, 2, 2, 1), 2);
    write_png("data/a/0.png", 2, 2, 1, (const uint8_t[]){0, 1, 2, 3});
    write_png("data/b/0.png", 2, 2, 1, (const uint8_t[]){9, 9, 9, 9});
    write_png("other.png", 1, 1, 1, (const uint8_t[]){5});
    EXPECT(WHILE_TRAINING("ferry train m.tflite -i data --loss cce --std 255 --epochs 5000",
                          "cp other.png data/b/0.png"),
           1, "data/b/0.png: it changed while it was in use. Saved a checkpoint");
}

TEST(a_mapped_file_that_is_cut_reads_as_zeros_and_is_known_to_have_changed) {
    enum { BYTES = 1 << 18 };
    const char *path = test_write_file("ones", memset(test_allocate(BYTES), 1, BYTES), BYTES);
    mapped_file file;
    ASSERT_OK(peek_at_file(path, &file, &test_error));
    ck_assert_int_eq(chmod(path, 0600), 0);
    ASSERT_OK(after_reading(&file, FERRY_OK, &test_error));
    ck_assert_int_eq(truncate(path, 0), 0);
    ck_assert_int_eq(*(volatile uint8_t *)&file.bytes[0], 0);
    ASSERT_FAILS(after_reading(&file, FERRY_OK, &test_error), FERRY_IO_ERROR, "it changed");
    unmap_file(&file);
}
