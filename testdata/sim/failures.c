// Fails in the way that its argument names, on the line that holds that name.
#include <assert.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

extern int undefined_variable;
int undefined_function(void);

static volatile int zero;
static char *volatile pointer;
static void (*volatile function)(void);
static jmp_buf again;

static void ignore(int number) { (void)number; }
static int recurse(int depth) { return depth < 0 ? 0 : recurse(depth + 1) / (zero + 2); } // "overflow"

#define WAY(name) if (strcmp(way, name) == 0)

int main(int argc, char **argv) {
    const char *way = argv[1];
    puts("flushed");
    fflush(stdout);
    puts("buffered");
    WAY("null") *pointer = 1;
    WAY("constant") pointer = "text", *pointer = 1;
    WAY("in-library") zero = strlen(pointer);
    WAY("null-call") function();
    WAY("divide") zero = argc / zero;
    WAY("abort") abort();
    WAY("assert") assert(zero);
    WAY("trap") __builtin_trap();
    WAY("double-free") pointer = malloc(8), free(pointer), free(pointer);
    WAY("overflow") zero = recurse(0);
    WAY("spin") for (;;) {}
    WAY("spin-handled") for (signal(SIGSEGV, ignore);;) zero++;
    WAY("spin-longjmp") { setjmp(again); longjmp(again, 1); }
    WAY("leak") for (;;) pointer = malloc(1 << 20);
    WAY("fork") zero = fork();
    WAY("raw-clone") zero = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    WAY("raw-exec") zero = syscall(SYS_execve, "absent", argv, NULL);
    WAY("break") for (;;) pointer = sbrk(1 << 20);
    WAY("alarm-asleep") alarm(1), sleep(2);
    WAY("alarm-busy") for (alarm(1), usleep(999000);;) {}
    WAY("none") alarm(100), sleep(40), zero = alarm(0), sleep(100), assert(zero == 60);
    WAY("system") zero = system("true");
    WAY("assembly") __asm__ volatile("no such instruction" : "=r"(argc));
    WAY("assembly-goto") __asm__ goto("jmp %l0" : : : : out);
    WAY("function") zero = undefined_function();
    WAY("variable") zero = undefined_variable;
out:
    return 0;
}
