/* Fills the folders of the given folder with each target's first inputs.
 */
#include "base/draft.h"
#include "seeds.h"

#include <limits.h>
#include <string.h>

static const char *const package_texts[] = {
    "{\"major-version\": \"1\", \"configs\": [\"a\"], \"models\": [\"a\", \"b\", \"c\"],"
    " \"model-types\": [\"tflite\", \"circle\"], \"pkg-inputs\": [\"0:0:0\", \"1:0:0\"],"
    " \"pkg-outputs\": [\"1:0:0\", \"2:0:0\"],"
    " \"model-connect\": [{\"from\": \"0:0:0\", \"to\": [\"2:0:0\"]}]}",
    "BACKENDS=cpu;ruy # note\r\n NUM_THREADS = 2\n",
};

#define PIECE(literal)                                                                             \
    { literal, sizeof(literal) - 1 }

static const struct {
    const char *target;
    file_piece bytes;
} data_files[] = {
    {"array",
     PIECE(
         "\x93NUMPY\1\0\x39\0{'descr': '>f2', 'fortran_order': True, 'shape': (2, 2)}\n12345678")},
    {"array", PIECE("\x93NUMPY\2\0\x38\0\0\0{'descr': '<i8', 'fortran_order': False, 'shape': "
                    "(1,)}\n12345678")},
    {"array", PIECE("\0\0\x08\2\0\0\0\2\0\0\0\3uvwxyz")},
    {"settings", PIECE("\0 cpu, 'builtin';xnnpack")},
    {"settings", PIECE("\1FULLY_CONNECTED=cpu; 1-2 = builtin,ElementwiseUnary:cpu")},
    {"settings", PIECE("\2cpu.isa=portable;cpu.provider = ferry")},
    {"settings", PIECE("\3subgraph=0\r\n[devices]\nmock=a ; b\n[operators]\n0-1=cpu\n")},
    {"settings", PIECE("\3[operators]\n0 = builtin\n1-2=cpu\n")},
    {"settings", PIECE("\4[backend]\nname=a\nlibrary=b\npriority=1\naliases=c,d\n[options]\ne=f")},
    {"settings", PIECE("\5backends: a,b ;level=2\n\36c:")},
    {"weights", PIECE("\0\0\0\1\0")},
    {"labels", PIECE("\2\0\0\0\20\0\0\0\21\0\0\0\23\0\0\0abc")},
    {"adapter", PIECE("{'__metadata__':{'config':'{\\'lora_alpha\\':2}'},"
                      "'layer_0.lora_A.weight':{'dtype':'F16','shape':[1,2],'data_offsets':[0,4]},"
                      "'layer_0.lora_B.weight':{'dtype':'F32','shape':[2,1],'data_offsets':[6,14]}}"
                      "\n12345678901234")},
    {"adapter", PIECE("a.W/b.M_m/b.Layer_0/torch.Linear_q;;a.W/b.M_m/torch.Conv_k;1")},
    {"sound", PIECE("RIFF\54\0\0\0WAVEfmt "
                    "\20\0\0\0\1\0\2\0\100\37\0\0\0\175\0\0\4\0\20\0data\10\0\0\0stuvwxyz")},
    {"sound", PIECE("fLaC\200\0\0\42\0\20\0\20\0\0\0\0\0\0\1\364\0\360\0\0\0\20\0\0\0\0\0\0\0\0\0\0"
                    "\0\0\0\0\0\0\377\370d\10\0\17\316\0\22\64\342\76")},
    {"array",
     PIECE("PK\3\4\24\0\0\0\0\0\0\0!\0\376<\255\247>\0\0\0>\0\0\0\5\0\0\0x.npy\223NUMPY\1\0003\0{'"
           "descr':'|u1','fortran_order':False,'shape':(1,)}\12aPK\1\2\24\3\24\0\0\0\0\0\0\0!"
           "\0\376<\255\247>\0\0\0>\0\0\0\5\0\0\0\0\0\0\0\0\0\0\0\200\1\0\0\0\0x."
           "npyPK\5\6\0\0\0\0\1\0\1\0003\0\0\0a\0\0\0\0\0")},
    {"table", PIECE("Title;;\r\n\r\n;a;\"b\"\r\n0;1,5;yes\r\n1;-2e3;no\r\n")},
    {"table", PIECE("\377\3761\0\t\0002\0\n\0")},
    {"labels", PIECE("ant\r\n\nb\303\251e\n")},
    {"picture",
     PIECE("\211PNG\15\12\32\12\0\0\0\15IHDR\0\0\0\2\0\0\0\1\10\4\0\0\0^+\267\1\0\0\0\32eXIfMM\0*"
           "\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0\0\0\0\0\326gKi\0\0\0\15IDATx\234c````"
           "\0\0\0\5\0\1\245\366E@\0\0\0\0IEND\256B`\202")},
    {"picture",
     PIECE("\377\330\377\340\0\20JFIF\0\1\1\0\0\1\0\1\0\0\377\341\0\42Exif\0\0MM\0*"
           "\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0\0\0\0\0\377\333\0C\0\377\377\377\377\377\377\377"
           "\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377"
           "\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377"
           "\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\300\0\13\10\0\1\0\2\1"
           "\1\21\0\377\304\0\24\0\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\3\377\304\0\24\20\1\0\0\0\0\0\0"
           "\0\0\0\0\0\0\0\0\0\0\377\332\0\10\1\1\0\0\77\0\67\377\331")},
    {"picture", PIECE("RIFFN\0\0\0WEBPVP\70X\12\0\0\0\30\0\0\0\1\0\0\0\0\0VP\70L\15\0\0\0/"
                      "\1\0\0\20\7\20\21\21\210\210\376\7\0EXIF\32\0\0\0MM\0*"
                      "\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0\0\0\0\0")},
    {"picture", PIECE("BMB\0\0\0\0\0\0\0>\0\0\0("
                      "\0\0\0\2\0\0\0\1\0\0\0\1\0\1\0\0\0\0\0\4\0\0\0\304\16\0\0\304\16\0\0\2\0\0\0"
                      "\2\0\0\0\0\0\0\0\377\377\377\0\0\0\0\0")},
};

static void write_file(const char *folder, const char *target, int32_t index, file_piece bytes) {
    char path[PATH_MAX];
    ferry_error error;
    snprintf(path, sizeof path, "%s/%s/%d", folder, target, index);
    require_success(file_replace(path, &bytes, 1, &error), &error);
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    for (int32_t i = 0; i < seed_count(); i++) {
        ferry_model *model = seed_model(i);
        if (!model)
            continue;
        char path[PATH_MAX];
        ferry_error error;
        snprintf(path, sizeof path, "%s/model/%d.tflite", argv[1], i);
        if (ferry_model_save(model, path, NULL) != FERRY_OK) {
            snprintf(path, sizeof path, "%s/model/%d.circle", argv[1], i);
            require_success(ferry_model_save(model, path, &error), &error);
        }
        ferry_model_destroy(model);
        write_file(argv[1], "graph", i,
                   (file_piece){(uint8_t[]){(uint8_t)i, 0, 0, 0}, i < 256 ? 2 : 4});
    }
    for (size_t i = 0; i < COUNT_OF(package_texts); i++)
        write_file(argv[1], "package", (int32_t)i,
                   (file_piece){package_texts[i], strlen(package_texts[i])});
    for (size_t i = 0; i < COUNT_OF(data_files); i++)
        write_file(argv[1], data_files[i].target, (int32_t)i, data_files[i].bytes);
    return 0;
}
