/* Constants in the form that steps read. Those in host memory are kept in the model, for all its
 * signatures and sessions; those on a device in the session, for all its plans and for the other
 * sessions of its context; and those that depend on shapes in the plan. */
#include "compile/identity.h"

#include "base/cancel.h"
#include "base/hash.h"
#include "compile/weight_cache.h"
#include "platform/pages.h"

#include <string.h>

typedef struct cached_constant {
    uint64_t hash;
    const char *key;
    size_t key_bytes;
    device_block block;
    /* In the model. What only sessions with a memory limit have used can be freed again. */
    bool is_loose, is_kept;
    int32_t users;                    /* the living sessions with a limit */
    struct cached_constant *in_model; /* in a session's account */
    const ferry_model *keeper;        /* that model: the session's, or one it was edited from */
} cached_constant;

/* The hash is here too, since entries lie far apart, between the constants themselves. */
typedef struct bucket {
    uint64_t hash;
    cached_constant *entry; /* NULL if it is free */
} bucket;

typedef struct constant_cache {
    bucket *buckets;
    size_t mask, count;
} constant_cache;

/* What to make. Without `fill`, it is the tensor's own data. */
typedef struct recipe {
    compilation *compilation;
    plan_tensor *target;
    const ferry_pack *pack;
    cached_constant entry;
    bool uses_disk;
    digest form; /* for the cache on disk */
} recipe;

static bool holds(const bucket *at, const cached_constant *like) {
    return at->hash == like->hash && at->entry->key_bytes == like->key_bytes &&
           memcmp(at->entry->key, like->key, like->key_bytes) == 0;
}

static cached_constant *cache_find(const constant_cache *cache, const cached_constant *like) {
    if (!cache)
        return NULL;
    size_t index = like->hash & cache->mask;
    while (cache->buckets[index].entry && !holds(&cache->buckets[index], like))
        index = (index + 1) & cache->mask;
    return cache->buckets[index].entry;
}

static void cache_insert(constant_cache *cache, bucket added) {
    size_t index = added.hash & cache->mask;
    while (cache->buckets[index].entry)
        index = (index + 1) & cache->mask;
    cache->buckets[index] = added;
    cache->count++;
}

static bool cache_grow(constant_cache **cache, pool *memory) {
    const constant_cache *old = *cache;
    constant_cache *larger = POOL_NEW(memory, constant_cache, 1);
    size_t bucket_count = old ? 2 * (old->mask + 1) : 64;
    bucket *buckets = POOL_NEW(memory, bucket, bucket_count);
    if (!larger || !buckets)
        return false;
    *larger = (constant_cache){buckets, bucket_count - 1};
    for (size_t i = 0; old && i <= old->mask; i++)
        if (old->buckets[i].entry)
            cache_insert(larger, old->buckets[i]);
    *cache = larger;
    return true;
}

static bool cache_add(constant_cache **cache, pool *memory, const cached_constant *like) {
    if ((!*cache || (*cache)->count > (*cache)->mask / 4 * 3) && !cache_grow(cache, memory))
        return false;
    cached_constant *entry = pool_copy(memory, like, sizeof *like);
    if (!entry || !(entry->key = pool_copy(memory, like->key, like->key_bytes)))
        return false;
    cache_insert(*cache, (bucket){entry->hash, entry});
    return true;
}

static ferry_status fill(const recipe *self, void *memory) {
    compilation *c = self->compilation;
    const ferry_pack *pack = self->pack;
    c->packed_bytes += self->entry.block.bytes;
    FERRY_TRY(constants_borrow(c, pack->sources, pack->source_count));
    if (pack->fill)
        FERRY_TRY(backend_result(self->target->owner, pack->fill(pack->user, memory), c->error));
    else
        memcpy(memory, self->target->tensor.data, self->entry.block.bytes);
    constants_return(c, pack->sources, pack->source_count);
    return FERRY_OK;
}

/* Weights stream from memory faster in huge pages. Only those that will be written whole are asked
 * for, so they take no more room. */
static void ask_for_huge_pages(char *memory, size_t bytes) {
    enum { HUGE_PAGE = 2 << 20 };
    size_t gap = -(uintptr_t)memory % HUGE_PAGE;
    if (memory && bytes >= gap + HUGE_PAGE)
        platform_advise_huge_pages(memory + gap, (bytes - gap) / HUGE_PAGE * HUGE_PAGE, true);
}

static ferry_status make_in_pool(recipe *self, pool *memory) {
    device_block *block = &self->entry.block;
    block->memory = pool_uninitialized(memory, block->bytes);
    ask_for_huge_pages(block->memory, block->bytes);
    return block->memory ? fill(self, block->memory) : FAIL_NO_MEMORY(self->compilation->error);
}

static ferry_status map_or_make(recipe *self, pool *memory) {
    compilation *c = self->compilation;
    weight_entry stored;
    if (!self->uses_disk)
        return make_in_pool(self, memory);
    FERRY_TRY(weight_cache_find(c, self->entry.keeper, self->pack, self->form, &stored));
    if (stored.data) {
        c->packed_bytes += stored.bytes;
        self->entry.block.memory = (void *)stored.data;
        return FERRY_OK;
    }
    FERRY_TRY(make_in_pool(self, memory));
    stored.data = self->entry.block.memory;
    return weight_cache_add(c, stored);
}

static ferry_status upload(recipe *self, located to) {
    compilation *c = self->compilation;
    if (!self->pack->fill) {
        FERRY_TRY(constants_borrow(c, self->pack->sources, 1));
        FERRY_TRY(located_write(to, self->target->tensor.data, c->error));
        constants_return(c, self->pack->sources, 1);
        return FERRY_OK;
    }
    void *staging = memory_allocate(&c->scratch.allocator, self->entry.block.bytes);
    ferry_status status = staging ? fill(self, staging) : FAIL_NO_MEMORY(c->error);
    if (status == FERRY_OK)
        status = located_write(to, staging, c->error);
    memory_release(&c->scratch.allocator, staging);
    return status;
}

static ferry_status make_on_device(recipe *self, bool shared) {
    compilation *c = self->compilation;
    device_block *block = &self->entry.block;
    FERRY_TRY(backend_allocate(block->home, block->bytes, &block->memory, c->error));
    ferry_status status =
        upload(self, (located){block->home, &self->target->tensor, {block->memory}});
    if (status == FERRY_OK &&
        !(shared ? cache_add(&c->program->constants, &c->program->constant_memory, &self->entry)
                 : LIST_PUSH(&c->plan->memory, c->plan->blocks, *block)))
        status = FAIL_NO_MEMORY(c->error);
    if (status != FERRY_OK)
        backend_release(block->home, block->memory, block->bytes);
    return status;
}

/* The same constant on the same device, in another session of the context. */
static const cached_constant *find_in_context(const program *self, const cached_constant *like) {
    _Static_assert(offsetof(program, backends) == 0, "a session's set leads to its program");
    for (const backend_set *set = self->backends.shared->next; set; set = set->next) {
        const program *other = (const program *)set;
        const cached_constant *found = other == self ? NULL : cache_find(other->constants, like);
        if (found && found->keeper == like->keeper &&
            found->block.home->opened == like->block.home->opened)
            return found;
    }
    return NULL;
}

/* Each session counts it against its own limit, and the last one frees it. */
static ferry_status share_on_device(recipe *self) {
    program *owner = self->compilation->program;
    const cached_constant *found = find_in_context(owner, &self->entry);
    if (!found)
        return make_on_device(self, true);
    self->entry.block.memory = found->block.memory;
    if (!budget_charge(&owner->backends.budget, self->entry.block.bytes))
        return FAIL_NO_MEMORY(self->compilation->error);
    if (cache_add(&owner->constants, &owner->constant_memory, &self->entry))
        return FERRY_OK;
    budget_refund(&owner->backends.budget, self->entry.block.bytes);
    return FAIL_NO_MEMORY(self->compilation->error);
}

/* An entry without memory, which a failure or program_release_constants() may also leave. */
static cached_constant *find_or_add(packed_store *store, const cached_constant *like) {
    cached_constant *found = cache_find(store->cache, like);
    if (found || !cache_add(&store->cache, &store->memory, like))
        return found;
    return cache_find(store->cache, like);
}

static ferry_status make_loose(recipe *self, packed_store *store, cached_constant *entry) {
    if (!entry->is_loose && !LIST_PUSH(&store->memory, store->loose, &entry->block.memory))
        return FAIL_NO_MEMORY(self->compilation->error);
    entry->is_loose = true;
    void *memory = memory_allocate(&store->memory.allocator, entry->block.bytes);
    ferry_status status = memory ? fill(self, memory) : FAIL_NO_MEMORY(self->compilation->error);
    if (status == FERRY_OK)
        self->entry.block.memory = memory;
    else
        memory_release(&store->memory.allocator, memory);
    return status;
}

static ferry_status find_or_make_in_model(recipe *self, packed_store *store) {
    program *owner = self->compilation->program;
    bool is_limited = owner->backends.budget.limit;
    cached_constant *entry = find_or_add(store, &self->entry);
    if (!entry)
        return FAIL_NO_MEMORY(self->compilation->error);
    if (!entry->block.memory) {
        FERRY_TRY(is_limited || entry->is_loose ? make_loose(self, store, entry)
                                                : map_or_make(self, &store->memory));
        entry->block.memory = self->entry.block.memory;
    }
    self->entry.block.memory = entry->block.memory;
    self->entry.in_model = entry;
    if (is_limited && !cache_add(&owner->constants, &owner->constant_memory, &self->entry))
        return FAIL_NO_MEMORY(self->compilation->error);
    entry->users += is_limited;
    entry->is_kept |= !is_limited;
    return FERRY_OK;
}

/* Each session counts the packed weights that it uses against its own limit. */
static ferry_status make_in_model(recipe *self) {
    program *owner = self->compilation->program;
    if (!budget_charge(&owner->backends.budget, self->entry.block.bytes))
        return FAIL_NO_MEMORY(self->compilation->error);
    self->uses_disk =
        !owner->backends.budget.limit &&
        weight_cache_takes(self->compilation, self->target->owner, self->pack, &self->form);
    ferry_status status = find_or_make_in_model(self, model_lock_packed(self->entry.keeper));
    model_unlock_packed(self->entry.keeper);
    if (status != FERRY_OK)
        budget_refund(&owner->backends.budget, self->entry.block.bytes);
    return status;
}

/* Leaves the key NULL if a source depends on the plan's shapes. */
static ferry_status write_key(recipe *self) {
    compilation *c = self->compilation;
    const ferry_pack *pack = self->pack;
    for (int32_t i = 0; i < pack->source_count; i++)
        if (pack->sources[i] >= 0 && !tensor_at(c, pack->sources[i])->stable)
            return FERRY_OK;
    identity sources = identity_of_tensors(c, pack->sources, pack->source_count);
    const uint64_t numbers[] = {sources.words[0], sources.words[1], self->entry.block.bytes};
    /* A plain copy is the same for every backend in that memory. */
    const char *name = (pack->fill ? self->target->owner : self->target->owner->home)->name;
    size_t name_bytes = strlen(name) + 1, tag_bytes = strlen(pack->tag);
    size_t key_bytes = sizeof numbers + name_bytes + tag_bytes;
    char *key = pool_array(&c->scratch, key_bytes, 1);
    if (!key)
        return FAIL_NO_MEMORY(c->error);
    memcpy(key, numbers, sizeof numbers);
    memcpy(key + sizeof numbers, name, name_bytes);
    memcpy(key + sizeof numbers + name_bytes, pack->tag, tag_bytes);
    self->entry.keeper = identity_keeper(&sources, c->program->model);
    self->entry.key = key;
    self->entry.key_bytes = key_bytes;
    self->entry.hash = hash_bytes(0, key, key_bytes);
    return FERRY_OK;
}

static ferry_status find_or_make(compilation *self, const ferry_pack *pack, int32_t id) {
    plan_tensor *target = tensor_at(self, id);
    recipe made = {self, target, pack, {.block = {target->owner->home, NULL, pack->bytes}}};
    FERRY_TRY(write_key(&made));
    bool shared = made.entry.key;
    const cached_constant *found =
        shared ? cache_find(self->program->constants, &made.entry) : NULL;
    if (found)
        made.entry.block = found->block;
    else if (!backend_in_host_memory(target->owner))
        FERRY_TRY(shared ? share_on_device(&made) : make_on_device(&made, false));
    else
        FERRY_TRY(shared ? make_in_model(&made) : make_in_pool(&made, &self->plan->memory));
    target->buffer = (ferry_buffer){made.entry.block.memory};
    target->bytes = pack->bytes;
    return FERRY_OK;
}

ferry_status constant_pack(compilation *self, const ferry_pack *pack, int32_t id) {
    ferry_cancel_flag *cancel = &self->program->backends.cancel;
    /* Packed constants outlast the call, so they must not be cut short. */
    bool was_barred = cancel_hide(cancel);
    ferry_status status = find_or_make(self, pack, id);
    cancel_reveal(cancel, was_barred);
    return status;
}

/* A run that reads the model's file must then check it, at the price of a system call. */
static bool is_worth_copying(const compilation *self, const ferry_tensor *tensor) {
    enum { LARGEST_COPIED_BYTES = 4 << 10 };
    return ferry_tensor_bytes(tensor) <= LARGEST_COPIED_BYTES &&
           model_maps(self->program->model, tensor->data);
}

ferry_status constant_materialize(compilation *self, int32_t id) {
    plan_tensor *target = tensor_at(self, id);
    if (target->buffer.memory)
        return FERRY_OK;
    if (backend_in_host_memory(target->owner) && !target->transient &&
        !is_worth_copying(self, &target->tensor)) {
        target->buffer.memory = (void *)target->tensor.data;
        return FERRY_OK;
    }
    ferry_pack plain = {.tag = "",
                        .source_count = 1,
                        .sources = &id,
                        .bytes = backend_tensor_bytes(target->owner->home, &target->tensor)};
    return constant_pack(self, &plain, id);
}

ferry_status constant_keep(compilation *self, int32_t id) {
    FERRY_TRY(constant_materialize(self, id));
    plan_tensor *target = tensor_at(self, id);
    tensor_make_constant(target, target->buffer.memory, target->stable, false);
    target->deferred = NULL;
    return FERRY_OK;
}

static void leave_to_model(program *self, cached_constant *entry, bool frees_unused) {
    packed_store *store = model_lock_packed(entry->keeper);
    if (--entry->users == 0 && !entry->is_kept && frees_unused) {
        memory_release(&store->memory.allocator, entry->block.memory);
        entry->block.memory = NULL;
    }
    model_unlock_packed(entry->keeper);
    budget_refund(&self->backends.budget, entry->block.bytes);
}

void program_release_constants(program *self, bool frees_unused) {
    const constant_cache *cache = self->constants;
    for (size_t i = 0; cache && i <= cache->mask; i++) {
        const cached_constant *entry = cache->buckets[i].entry;
        if (entry && entry->in_model)
            leave_to_model(self, entry->in_model, frees_unused);
        else if (entry && find_in_context(self, entry))
            budget_refund(&self->backends.budget, entry->block.bytes);
        else if (entry)
            backend_release(entry->block.home, entry->block.memory, entry->block.bytes);
    }
    self->constants = NULL;
    pool_release(&self->constant_memory);
}
