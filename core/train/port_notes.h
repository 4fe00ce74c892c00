/* The class names and the scaling that a session trains with. */
#ifndef FERRY_TRAIN_PORT_NOTES_H
#define FERRY_TRAIN_PORT_NOTES_H

#include "exec/session.h"

/* Checks a note, and makes a copy of it the first of `*list`. It must agree with the one that it
 * hides if one of the two is from a checkpoint and neither is merely from the model's file. */
ferry_status session_add_note(ferry_session *self, const port_note **list, port_note note,
                              ferry_error *error);
/* A negative share is one that is not known. */
ferry_status check_same_split(float stored, float given, ferry_error *error);

#endif
