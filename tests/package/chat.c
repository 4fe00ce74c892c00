/* Prints a language model's reply to "hi". */
#include <ferry/text.h>
#include <stdio.h>

int main(int argc, char **argv) {
    ferry_error error = {FERRY_BAD_ARGUMENT, "it takes a model"};
    ferry_model *model = NULL;
    ferry_text *text = NULL;
    const ferry_reply *reply = NULL;
    bool replied = argc == 2 && ferry_model_open(argv[1], NULL, &model, &error) == FERRY_OK &&
                   ferry_text_create(model, NULL, NULL, &text, &error) == FERRY_OK &&
                   ferry_text_chat(text, "hi", 2, NULL, &reply, &error) == FERRY_OK;
    puts(replied ? reply->text.data : error.message);
    ferry_text_destroy(text);
    ferry_model_destroy(model);
    return !replied;
}
