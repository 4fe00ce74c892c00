#include "platform/image.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static char own_folder[PATH_MAX];

/* The loader's path may be relative, so it is resolved before the app can change its folder. An
 * app's own constructors, which may open a session, come after this one. */
__attribute__((constructor(101))) static void find_own_folder(void) {
    Dl_info self;
    const char *path = dladdr(own_folder, &self) ? self.dli_fname : NULL;
    /* A bare name is a program's that was found on PATH, and is not one in the working folder. */
    if (!path || !strchr(path, '/'))
        return;
    if (!realpath(path, own_folder)) {
        own_folder[0] = '\0';
        if (path[0] != '/' || strlen(path) >= sizeof own_folder)
            return;
        memcpy(own_folder, path, strlen(path) + 1);
    }
    char *slash = strrchr(own_folder, '/');
    slash[slash == own_folder] = '\0';
}

const char *platform_own_folder(void) {
    return own_folder[0] ? own_folder : NULL;
}

#ifdef __APPLE__

#include <mach-o/loader.h>

const void *platform_build_id(uintptr_t address, size_t *bytes) {
    Dl_info image;
    *bytes = 0;
    if (!dladdr((const void *)address, &image))
        return NULL;
    const struct mach_header_64 *header = image.dli_fbase;
    const struct load_command *command = (const void *)(header + 1);
    for (uint32_t i = 0; i < header->ncmds; i++) {
        if (command->cmd == LC_UUID) {
            const struct uuid_command *id = (const void *)command;
            *bytes = sizeof id->uuid;
            return id->uuid;
        }
        command = (const void *)((const char *)command + command->cmdsize);
    }
    return NULL;
}

#else

#include <link.h>

typedef struct search {
    uintptr_t address;
    const void *id;
    size_t bytes;
} search;

static void find_in_notes(search *self, const char *notes, size_t bytes, size_t alignment) {
    ElfW(Nhdr) note;
    for (size_t at = 0; !self->id && at + sizeof note <= bytes;) {
        memcpy(&note, notes + at, sizeof note);
        const size_t value = (at + sizeof note + note.n_namesz + alignment - 1) & -alignment;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            memcmp(notes + at + sizeof note, "GNU", sizeof "GNU") == 0)
            *self = (search){self->address, notes + value, note.n_descsz};
        at = (value + note.n_descsz + alignment - 1) & -alignment;
    }
}

static int look_in(struct dl_phdr_info *object, size_t size, void *user) {
    (void)size;
    search *self = user;
    const ElfW(Phdr) *first = object->dlpi_phdr, *end = first + object->dlpi_phnum;
    bool holds = false;
    for (const ElfW(Phdr) *part = first; part < end; part++)
        holds |= part->p_type == PT_LOAD &&
                 self->address - (object->dlpi_addr + part->p_vaddr) < part->p_memsz;
    for (const ElfW(Phdr) *part = first; holds && part < end; part++)
        if (part->p_type == PT_NOTE) // NOLINTNEXTLINE(performance-no-int-to-ptr)
            find_in_notes(self, (const char *)(object->dlpi_addr + part->p_vaddr), part->p_memsz,
                          part->p_align == 8 ? 8 : 4);
    return holds;
}

const void *platform_build_id(uintptr_t address, size_t *bytes) {
    search self = {address};
    dl_iterate_phdr(look_in, &self);
    *bytes = self.bytes;
    return self.id;
}

#endif
