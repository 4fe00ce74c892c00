#include "about/messages.h"

STORED_MESSAGES(DEFINE_MESSAGE)
