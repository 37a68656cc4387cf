/* Executes every region of a cut program twice, as if power failed just before each cut.

   Link it with IR from `idem<hook=kerf_replay;ids>` and with -Wl,--wrap=main. A cut saves the registers
   and the stack. The first time that the region reaches its end, they are put back and the region runs
   again on the memory that it left behind, so an uncut write after a read changes the program's results.

   KERF_ISOLATING_CUTS names a file with one byte per cut id: 1 when the region that the cut opens cannot
   be replayed. Such a region runs once. The program must have a single thread. */
#undef _FORTIFY_SOURCE /* The checked longjmp refuses to enter a frame that has been restored. */

#include <alloca.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAIN_ENTRY = -1, MAIN_RETURN = -2, MAX_CUTS = 1 << 22, MAX_STACK = 64 << 20 };

static unsigned char isolates[MAX_CUTS];
static size_t cut_count;
static char *stack_top; /* Null outside main, where cuts do nothing. */
static unsigned long long replayed, isolated;

static struct {
    enum { RUNS_ONCE, FIRST_RUN, SECOND_RUN } state;
    int opened_by, closed_by;
    jmp_buf registers;
    char *stack_bottom;
    char stack[MAX_STACK];
} region;

#define FAIL(format, ...) (fprintf(stderr, "replay: " format "\n" __VA_OPT__(, ) __VA_ARGS__), _Exit(125))

/* Not inlined, so that the caller's frame lies wholly above this one. */
__attribute__((noinline)) static void save_stack(void) {
    region.stack_bottom = __builtin_frame_address(0);
    if (stack_top - region.stack_bottom > MAX_STACK)
        FAIL("the stack is deeper than %d bytes", MAX_STACK);
    memcpy(region.stack, region.stack_bottom, stack_top - region.stack_bottom);
}

__attribute__((noinline)) static _Noreturn void overwrite_stack_and_jump(void) {
    memcpy(region.stack_bottom, region.stack, stack_top - region.stack_bottom);
    _longjmp(region.registers, 1);
}

static _Noreturn void restart_region(void) {
    /* Move below the saved stack first, or the copy would overwrite its own frame. */
    char *frame = __builtin_frame_address(0);
    char *volatile padding = alloca(frame > region.stack_bottom ? frame - region.stack_bottom : 1);
    (void)padding;
    overwrite_stack_and_jump();
}

static void cut(int id, bool run_once) {
    if (region.state == FIRST_RUN) {
        region.state = SECOND_RUN;
        region.closed_by = id;
        replayed += region.opened_by != MAIN_ENTRY;
        restart_region();
    }
    if (region.state == SECOND_RUN && region.closed_by != id)
        FAIL("the region after cut %d ended at cut %d, but at cut %d when replayed", region.opened_by,
             region.closed_by, id);
    region.opened_by = id;
    region.state = run_once ? RUNS_ONCE : FIRST_RUN;
    if (!run_once && _setjmp(region.registers) == 0)
        save_stack();
}

void kerf_replay(int id) {
    if (!stack_top)
        return;
    if (id < 0 || (size_t)id >= cut_count)
        FAIL("cut %d is not in the report", id);
    /* A region that is about to be restarted arrives here a second time. */
    isolated += isolates[id] && region.state != FIRST_RUN;
    cut(id, isolates[id]);
}

static void read_isolating_cuts(void) {
    const char *path = getenv("KERF_ISOLATING_CUTS");
    FILE *file = path ? fopen(path, "rb") : NULL;
    if (!file)
        FAIL("KERF_ISOLATING_CUTS must name a readable file");
    cut_count = fread(isolates, 1, MAX_CUTS, file);
    fclose(file);
}

__attribute__((destructor)) static void print_counts(void) {
    fprintf(stderr, "replayed %llu regions, isolated %llu\n", replayed, isolated);
}

int __real_main(int argc, char **argv, char **environment);

/* The regions before the first cut and after the last are replayed too. */
int __wrap_main(int argc, char **argv, char **environment) {
    read_isolating_cuts();
    stack_top = __builtin_frame_address(0);
    cut(MAIN_ENTRY, false);
    int status = __real_main(argc, argv, environment);
    cut(MAIN_RETURN, true);
    stack_top = NULL;
    return status;
}
