/* A plugin for qemu-user that counts how often each block of instructions runs.
 *
 *     qemu-aarch64 -plugin ./blocks.so,to=PREFIX PROGRAM
 *
 * The program calls getppid() before and after each stretch that is to be counted, on its only busy
 * thread. Stretch N goes to the file PREFIX.N: the memory map, and then a line for each block with
 * its address, count, number of instructions and bytes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)

/* Debian ships no header for this, so here is what is used of version 1 of the interface. */
typedef struct qemu_block qemu_block;
typedef struct qemu_instruction qemu_instruction;
typedef void on_translation(uint64_t id, qemu_block *block);
typedef void on_return(uint64_t id, unsigned processor, int64_t call, int64_t result);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, on_translation *callback);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, on_return *callback);
void qemu_plugin_register_vcpu_tb_exec_inline(qemu_block *block, int add, void *to, uint64_t value);
size_t qemu_plugin_tb_n_insns(const qemu_block *block);
qemu_instruction *qemu_plugin_tb_get_insn(const qemu_block *block, size_t index);
const void *qemu_plugin_insn_data(const qemu_instruction *instruction);
size_t qemu_plugin_insn_size(const qemu_instruction *instruction);
void *qemu_plugin_insn_haddr(const qemu_instruction *instruction);
int qemu_plugin_install(uint64_t id, const char *const *target, int argc, char **argv);
int qemu_plugin_version = 1;

#pragma GCC visibility pop

typedef struct counter {
    struct counter *next;
    uint64_t count;
    void *address;
    size_t instructions, size;
    uint8_t bytes[];
} counter;

static counter *counters;
static char prefix[4000];
static int64_t marker;
static unsigned marks;

static void add_counter(uint64_t id, qemu_block *block) {
    (void)id;
    const size_t instructions = qemu_plugin_tb_n_insns(block);
    counter *c = malloc(sizeof *c + 4 * instructions);
    if (!c)
        abort();
    *c = (counter){counters, 0, qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(block, 0)),
                   instructions};
    for (size_t i = 0; i < instructions; i++) {
        const qemu_instruction *one = qemu_plugin_tb_get_insn(block, i);
        memcpy(c->bytes + c->size, qemu_plugin_insn_data(one), qemu_plugin_insn_size(one));
        c->size += qemu_plugin_insn_size(one);
    }
    counters = c;
    qemu_plugin_register_vcpu_tb_exec_inline(block, 0, &c->count, 1);
}

static void write_counts(unsigned stretch) {
    char line[4096];
    snprintf(line, sizeof line, "%s.%u", prefix, stretch);
    FILE *file = fopen(line, "w"), *map = fopen("/proc/self/maps", "r");
    if (!file || !map)
        abort();
    while (fgets(line, sizeof line, map))
        fprintf(file, "map %s", line);
    for (const counter *c = counters; c; c = c->next) {
        if (!c->count)
            continue;
        fprintf(file, "block %p %" PRIu64 " %zu ", c->address, c->count, c->instructions);
        for (size_t i = 0; i < c->size; i++)
            fprintf(file, "%02x", c->bytes[i]);
        fputc('\n', file);
    }
    if (fclose(map) != 0 || fclose(file) != 0)
        abort();
}

static void watch_calls(uint64_t id, unsigned processor, int64_t call, int64_t result) {
    (void)id, (void)processor, (void)result;
    if (call != marker)
        return;
    if (marks % 2)
        write_counts(marks / 2);
    marks++;
    for (counter *c = counters; c; c = c->next)
        c->count = 0;
}

int qemu_plugin_install(uint64_t id, const char *const *target, int argc, char **argv) {
    enum { GETPPID_ON_ARM = 64, GETPPID_ON_AARCH64 = 173 };
    if (argc != 1 || strncmp(argv[0], "to=", 3) != 0)
        return 1;
    snprintf(prefix, sizeof prefix, "%s", argv[0] + 3);
    marker = strcmp(*target, "arm") == 0 ? GETPPID_ON_ARM : GETPPID_ON_AARCH64;
    qemu_plugin_register_vcpu_tb_trans_cb(id, add_counter);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, watch_calls);
    return 0;
}
