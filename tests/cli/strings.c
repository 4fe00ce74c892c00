/* Strings into and out of ferry run. */
#include "shell.h"

#include <string.h>

TEST(each_line_of_a_text_is_a_string) {
    save_identity("m.tflite", FERRY_STRING, FERRY_SHAPE(-1), 0, 0);
    write_text("words.txt", "\xef\xbb\xbf one\r\n\r\n\x1b\r\n\r\n");
    EXPECT("ferry run m.tflite -i words.txt", 0, "  \" one\"\n  \"\"\n  \"\\x1b\"\n");
    EXPECT("ferry run m.tflite -i words.txt -o out && ferry run m.tflite -i out/output_0.npy", 0,
           "string [3])\n  \" one\"\n  \"\"\n");
    EXPECT("ferry run m.tflite -i words.txt --stream", 0, "  \" one\"\n  \"\"\n  \"\\x1b\"\n");
}

TEST(a_npy_file_gives_its_strings_as_utf8) {
    save_identity("m.tflite", FERRY_STRING, FERRY_SHAPE(2), 0, 0);
    const char *header = "{'descr': '<U2', 'fortran_order': False, 'shape': (2,), }";
    write_npy("x.npy", header, (uint32_t[]){0xFC, 'b', 'c', 0}, 16);
    EXPECT("ferry run m.tflite -i x.npy", 0, "  \"\xc3\xbc\x62\"\n  \"c\"\n");
    write_npy("x.npy", header, (uint32_t[]){0x110000, 0, 0, 0}, 16);
    EXPECT("ferry run m.tflite -i x.npy", 1, "not valid Unicode");
    write_array("x.npy", FERRY_INT32, FERRY_SHAPE(2), (int32_t[]){1, 2});
    EXPECT("ferry run m.tflite -i x.npy", 1, "no strings");
}
