/* What a model's file says of the classes of a head that has been replaced. */
#ifndef FERRY_TRAINABLE_OLD_CLASSES_H
#define FERRY_TRAINABLE_OLD_CLASSES_H

#include "builder/builder.h"

/* Withdraws it from each output that the head leads to. */
void forget_classes(ferry_builder *builder, const model_operator *head);

#endif
