/* Keeps a large model's packed weights on disk, for later processes to map. */
#ifndef FERRY_COMPILE_WEIGHT_CACHE_H
#define FERRY_COMPILE_WEIGHT_CACHE_H

#include "compile/passes.h"
#include "compile/weight_file.h"

/* Gives all that a pack depends on but its sources, or false if it is not for the cache. */
bool weight_cache_takes(compilation *self, const backend *packer, const ferry_pack *pack,
                        digest *form);
/* Sets the entry's key, and its `data` if the cache has it. That then lasts as long as `keeper`,
 * whose packed store the caller has locked. */
ferry_status weight_cache_find(compilation *self, const ferry_model *keeper, const ferry_pack *pack,
                               digest form, weight_entry *entry);
/* Notes an entry that has been packed, for weight_cache_save() at the end of the compilation. */
ferry_status weight_cache_add(compilation *self, weight_entry entry);
void weight_cache_save(compilation *self);

#endif
