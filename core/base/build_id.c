#include "base/build_id.h"

#include "base/fork.h"
#include "platform/image.h"

file_piece build_id_at(uintptr_t address) {
    file_piece id;
    forks_hold(); /* a child would inherit the loader's lock */
    id.data = platform_build_id(address, &id.bytes);
    forks_allow();
    return id;
}
