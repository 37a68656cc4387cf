/* A qemu-user plugin that prints "instructions: N" on standard error when the guest exits.

   Debian ships no header for the plugin interface, so the few functions used are declared here, as
   version 1 of the interface (qemu 7 and 8) has them. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

struct block;
enum { INLINE_ADD = 0 };

size_t qemu_plugin_tb_n_insns(const struct block *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*)(uint64_t, struct block *));
void qemu_plugin_register_atexit_cb(uint64_t plugin, void (*)(uint64_t, void *), void *);
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *, int operation, void *counter, uint64_t amount);

int qemu_plugin_version = 1;

static uint64_t instructions;

static void on_translation(uint64_t plugin, struct block *block) {
    (void)plugin;
    qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD, &instructions, qemu_plugin_tb_n_insns(block));
}

static void on_guest_exit(uint64_t plugin, void *data) {
    (void)plugin, (void)data;
    fprintf(stderr, "instructions: %" PRIu64 "\n", instructions);
}

int qemu_plugin_install(uint64_t plugin, const void *info, int argc, char **argv) {
    (void)info, (void)argc, (void)argv;
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
    qemu_plugin_register_atexit_cb(plugin, on_guest_exit, NULL);
    return 0;
}
