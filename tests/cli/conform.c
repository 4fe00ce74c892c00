#include "conform/case.h"
#include "graph/operator_table.h"
#include "shell.h"

#include <stdlib.h>

#define WITH_FAULTY "export FERRY_PLUGIN_PATH='" FERRY_BUILD_FOLDER "/tests/faulty.d'; "
#define CONFORM_FAULTY WITH_FAULTY "ferry conform faulty --operators NEG"

TEST(every_operator_has_cases) {
    for (int type = FIRST_OPERATOR_TYPE; type < 256; type++) {
        const operator_info *info = operator_find((ferry_operator_type)type);
        bool found = !info || !info->shape_rule || type == FERRY_OP_DENSIFY;
        for (size_t subject = 0; !found && subject < subject_count(); subject++)
            found = strcmp(subject_name(subject), info->name) == 0;
        ck_assert_msg(found, "%s has no recipe in cli/conform", info->name);
    }
}

TEST(cpu_conforms) {
    EXPECT("ferry conform cpu --cases 4 --threads 2", 0, "cpu passed");
}

TEST(train_conforms) {
    EXPECT("ferry conform train --cases 4 --types backward", 0, "train passed");
}

TEST(the_example_conforms) {
    outcome got = EXPECT("ferry conform example --cases 8", 0, "example passed");
    ck_assert_ptr_nonnull(strstr(got.out, "backward"));
}

TEST(a_backend_without_faults_conforms_under_any_spelling) {
    EXPECT(WITH_FAULTY "ferry conform ' Unsound' --operators 'neg, abs' && ! test -e conform-cases",
           0, "faulty passed 32 cases");
}

static const struct {
    const char *name, *finding;
} faults[] = {
    {"edge", "but should have"},
    {"overrun", "out of bounds"},
    {"spoils_input", "may only read"},
    {"stale_address", "NEG_float32"},
    {"allocates", "allocated memory while it ran"},
    {"leak", "did not release"},
    {"gives_up", "the compiler gave up"},
    {"crash", "it crashed"},
    {"exit", "it ended the process"},
    {"slope", "finite differences"},
    {"overwrites", "finite differences"},
};

TEST_LOOP(each_fault_is_found, sizeof faults / sizeof *faults) {
    char *line =
        format_string(CONFORM_FAULTY " --backend-option faulty.fault=%s", faults[iteration].name);
    EXPECT(line, 1, faults[iteration].finding);
    free(line);
}

#define CONFORM_CARELESS                                                                           \
    WITH_FAULTY "FERRY_CACHE= FERRY_LOG=error ferry conform careless --operators MUL,SUB"

TEST(a_compiling_backend_without_faults_conforms) {
    EXPECT(CONFORM_CARELESS, 0, "careless passed");
    EXPECT("FERRY_CACHE= ferry conform pretend --cases 4 --types float32", 0, "pretend passed");
}

static const struct {
    const char *name, *finding;
} oversights[] = {
    {"claims_more", "did not keep a claim: backend careless failed: it has no such kernel"},
    {"promises_backward", "does not train after all"},
    {"one_node_only", "the partition is too long"},
    {"blames_a_node", "the partition is too long"},
    {"cannot_choose", "the graph is too much"},
    {"opens_twice", "the device is busy"},
    {"ends_quietly", "it ended the process"},
    {"drops_output", "any step writes"},
    {"first_output_only", "side by side, in run 1, output 1"},
    {"skips_tapped_output", "both results wanted, in run 1, output 0"},
    {"runs_once", "in run 2"},
    {"counts_in_16_bits", "on a large tensor"},
    {"key_without_weights", "differs only in two weights"},
    {"key_of_first_weights", "differs only in two weights"},
    {"key_without_scale", "differs only in a scale"},
    {"key_without_activation", "differs only in an activation"},
    {"one_program", "beside a model"},
    {"keeps_ids", "with other tensor ids"},
    {"loads_half", "with other tensor ids"},
    {"keeps_constant_address", "weights that the host computes"},
};

TEST_LOOP(each_oversight_of_a_compiling_backend_is_found, sizeof oversights / sizeof *oversights) {
    char *line = format_string(CONFORM_CARELESS " --backend-option careless.fault=%s",
                               oversights[iteration].name);
    EXPECT(line, 1, oversights[iteration].finding);
    free(line);
}

TEST(a_failing_case_is_saved_so_that_it_can_be_run_again) {
    EXPECT(CONFORM_FAULTY " --types float32 --backend-option faulty.fault=edge -o found", 1,
           "FAILED found/NEG_float32_");
    EXPECT(WITH_FAULTY "cd found/* && ferry run model.tflite -i input_0.npy -o right && "
                       "cmp right/output_0.npy expected_0.npy && FERRY_FAULTY_FAULT=edge "
                       "ferry run model.tflite -i input_0.npy -o wrong --backends faulty && "
                       "! cmp wrong/output_0.npy expected_0.npy",
           0, "");
}

TEST(nothing_to_check_is_not_a_pass) {
    EXPECT("ferry conform nonesuch", 1, "there is no backend \"nonesuch\"");
    EXPECT("ferry conform cpu --operators NONESUCH", 2, "no case");
    EXPECT("ferry conform example --operators SIN", 1, "claimed none");
}
