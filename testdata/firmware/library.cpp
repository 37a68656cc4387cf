// Functions that need cuts, in each form that a handler of another file can reach them.

#include "library.h"

__attribute__((section(".persistent"))) static int total;

extern "C" {
void direct() { total = total * 3 + 1; }
void aliased() __attribute__((alias("direct")));
__attribute__((weak)) void weak_callback() { total = total * 3 + 2; }
void calls_weak() { weak_callback(); }

static void received() { total = total * 3 + 3; }
void (*on_receive)() = received;
void calls_pointer() { on_receive(); }

void threaded(const char *code) {
    static void *const steps[] = {&&add, &&flip, &&end};
    goto *steps[*code++];
add:
    total = total * 3 + 4;
    goto *steps[*code++];
flip:
    total ^= 5;
    goto *steps[*code++];
end:;
}

// As start-up code clears the variables, and goes on.
void clears_gate() {
    *(volatile char *)&kerf_may_checkpoint = 0;
    direct();
}
}

Event::Event() { total = total * 3 + 6; }

template <class T> void Queue<T>::push(T value) { last = last * 3 + value; }
template struct Queue<int>;
