/* A hook that saves nothing, for cut programs that are never restarted. */

void kerf_checkpoint(void) {}
