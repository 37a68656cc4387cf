// A hook for undo-log that keeps a copy of the program's state, and a check that the log leads back to it.
#include <string.h>

struct entry { char old[8]; char *address; unsigned char bytes; };
extern _Thread_local struct entry kerf_undo_log[];
extern _Thread_local unsigned long kerf_undo_used;
extern char state[4096];

static char saved[sizeof state];
int checkpoints, undone;

void kerf_checkpoint(void) { checkpoints++, memcpy(saved, state, sizeof state); }

// Its callers are told that it is pure, so that no checkpoint precedes it.
int roll_back(int round) {
    static char copy[sizeof state];
    memcpy(copy, state, sizeof state);
    for (long at = kerf_undo_used / sizeof *kerf_undo_log; at--; undone++)
        memcpy(copy + (kerf_undo_log[at].address - state), kerf_undo_log[at].old, kerf_undo_log[at].bytes);
    return memcmp(copy, saved, sizeof state) != 0;
}
