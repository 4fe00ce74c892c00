#include "options.h"

#include <math.h>

static ferry_operator detector(float regular, float classes_per_detection, float max_detections) {
    return CUSTOM("TFLite_Detection_PostProcess", {"max_detections", max_detections},
                  {"max_classes_per_detection", classes_per_detection}, {"num_classes", 2},
                  {"use_regular_nms", regular}, {"nms_score_threshold", 0.25F},
                  {"nms_iou_threshold", 0.5F}, {"y_scale", 10}, {"x_scale", 10}, {"h_scale", 5},
                  {"w_scale", 5});
}

/* Boxes 0 and 1 share 9/11 of their union. Box 2 is apart, and twice as tall as its anchor. Box 3
 * scores only as background, which is the first column. */
#define ENCODINGS FLOATS(S(1, 4, 4), 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 5 * M_LN2, 0, 0, 0, 0, 0)
#define SCORES FLOATS(S(1, 4, 3), 0, 0.8F, 0.3F, 0, 0.7F, 0.9F, 0, 0.5F, 0.1F, 1, 0.2F, 0.1F)
#define ANCHORS FLOATS(S(4, 4), 0.5F, 0.5F, 1, 1, 0.5F, 0.5F, 1, 1, 1, 5, 1, 2, 9, 9, 1, 1)
#define BOX_0 0, 0, 1, 1
#define BOX_1 0, 0.1F, 1, 1.1F
#define BOX_2 0, 4, 2, 6

TEST(fast_suppression_sees_only_the_best_class_of_a_box) {
    expect_operator(detector(0, 1, 3), ALL(ENCODINGS, SCORES, ANCHORS),
                    ALL(FLOATS(S(1, 3, 4), BOX_1, BOX_2, 0, 0, 0, 0), FLOATS(S(1, 3), 1, 0, 0),
                        FLOATS(S(1, 3), 0.9F, 0.5F, 0), FLOATS(S(1), 2)));
}

TEST(a_detection_may_have_several_classes) {
    expect_operator(detector(0, 2, 2), ALL(ENCODINGS, SCORES, ANCHORS),
                    ALL(FLOATS(S(1, 4, 4), BOX_1, BOX_1, BOX_2, BOX_2), FLOATS(S(1, 4), 1, 0, 0, 1),
                        FLOATS(S(1, 4), 0.9F, 0.7F, 0.5F, 0.1F), FLOATS(S(1), 2)));
}

TEST(regular_suppression_keeps_overlapping_boxes_of_other_classes) {
    expect_operator(detector(1, 1, 3), ALL(ENCODINGS, SCORES, ANCHORS),
                    ALL(FLOATS(S(1, 3, 4), BOX_1, BOX_0, BOX_2), FLOATS(S(1, 3), 1, 0, 0),
                        FLOATS(S(1, 3), 0.9F, 0.8F, 0.5F), FLOATS(S(1), 3)));
    expect_operator(detector(1, 1, 2), ALL(ENCODINGS, SCORES, ANCHORS),
                    ALL(FLOATS(S(1, 2, 4), BOX_1, BOX_0), FLOATS(S(1, 2), 1, 0),
                        FLOATS(S(1, 2), 0.9F, 0.8F), FLOATS(S(1), 2)));
}

TEST(detection_takes_quantised_inputs_without_a_background_class) {
    expect_operator(detector(0, 1, 1),
                    ALL(scaled(INT8S(S(1, 1, 4), 3, 5, 3, 3), 0.5F, 3),
                        scaled(INT8S(S(1, 1, 2), -128, 64), 1.0F / 256, -128),
                        scaled(INT8S(S(1, 4), 1, 1, 2, 2), 0.5F, 0)),
                    ALL(FLOATS(S(1, 1, 4), BOX_1), FLOATS(S(1, 1), 1), FLOATS(S(1, 1), 0.75F),
                        FLOATS(S(1), 1)));
}

TEST(detection_refuses_what_does_not_fit) {
    literal any = FLOATS(S(1), 0);
    literals outputs = ALL(any, any, any, any);
    ASSERT_FAILS(
        try_operator(detector(0, 1, 3), ALL(ENCODINGS, SCORES, FLOATS(S(1, 4), BOX_0)), outputs),
        FERRY_BAD_MODEL, "the boxes have the shape [1, 4, 4]");
    ASSERT_FAILS(try_operator(detector(0, 1e9F, 1e9F), ALL(ENCODINGS, SCORES, ANCHORS), outputs),
                 FERRY_OVER_LIMIT, "results");
    ASSERT_FAILS(try_operator(PLAIN_CUSTOM("TFLite_Detection_PostProcess"),
                              ALL(ENCODINGS, SCORES, ANCHORS), outputs),
                 FERRY_BAD_MODEL, "max_detections is missing");
}
