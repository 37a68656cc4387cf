// Ends with status 3 in one of the ways that pass by `exit`'s handlers.
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile int sum;

static void handler(void) { write(1, "handler\n", 8); }

int main(int argc, char **argv) {
    at_quick_exit(handler);
    for (int i = 0; i < 100; i++) sum += i;
    if (argv[1][0] == 'q') quick_exit(3);
    syscall(argv[1][0] == 'g' ? SYS_exit_group : SYS_exit, 3);
}
