// Levels and distances. A comment of one word labels its line, and the lines that begin with `//=` are
// all the dependences between labelled lines.
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

int a[64], b[64], grid[8][8], scalar;

//= flow flow -> flow by flows at 2
//= anti anti -> anti by antis at 3
//= output output -> output by outputs at 1
void each_kind(void) {
    for (int i = 2; i < 9; i++) // flows
        a[i] = a[i - 2];        // flow
    for (int i = 0; i < 9; i++) // antis
        b[i] = b[i + 3];        // anti
    for (int i = 0; i < 9; i++) // outputs
        scalar = i;             // output
}

//= flow cell -> cell by rows at (1, -2)
void nest(void) {
    for (int i = 1; i < 8; i++) // rows
        for (int j = 0; j < 6; j++)
            grid[i][j] = grid[i - 1][j + 2]; // cell
}

// Each read since the last write counts, at its own level.
//= anti look -> overwrite by outer at (1..19, 0..29)
//= anti look -> overwrite by inner at 1..29
//= anti look -> overwrite
int many_reads(void) {
    int sum = 0;
    for (int i = 0; i < 20; i++)       // outer
        for (int j = 0; j < 30; j++) { // inner
            sum += scalar;             // look
            if (i == 19 && j == 29)
                scalar = sum; // overwrite
        }
    return sum;
}

//= flow word -> byte
int by_byte(void) {
    char *bytes = (char *)a;
    a[0] = 1;           // word
    bytes[4] = 2;       // neighbour
    return bytes[3];    // byte
}

// The loop has two ways in.
//= flow middle -> middle by header at 1
//= output middle -> middle by header at 1
//= anti middle -> middle
void irreducible(int skip) {
    int i = 0;
    if (skip)
        goto inside;
again:
    i++;
inside:
    scalar++;  // middle
    if (i < 4) // header
        goto again;
}

void put(int at) { a[at] = at; }
int get(int at) { return a[at]; }
int descend(int depth, int at) { return depth ? descend(depth - 1, at) + 1 : get(at); }

//= flow putting -> getting by calling at 1
void in_callees(void) {
    for (int i = 1; i < 5; i++) { // calling
        put(i);                   // putting
        descend(50000, i - 1);    // getting
    }
}

int scratch(int value, ...) {
    volatile int local[4];
    va_list list;
    va_start(list, value);
    local[value % 4] = va_arg(list, int);
    va_end(list);
    return local[value % 4];
}

struct big { long words[8]; } big;
long spoil(struct big copy) { return ++copy.words[1]; }

// Nothing passes through frames, copies or blocks that only share an address.
//= anti passing -> changing
//= flow changing -> passing by fresh at 1
//= output changing -> changing by fresh at 1
//= output filling -> freeing
void fresh_storage(int length) {
    for (int i = 0; i < 3; i++) { // fresh
        scratch(0, i);            // frame
        spoil(big);               // passing
        big.words[7] = i;         // changing
        volatile char sized[length];
        sized[0] = 1;                   // sized
        volatile int *block = malloc(4); // allocating
        *block = i;                     // filling
        free((void *)block);            // freeing
    }
}

// A lifetime marker does not make a local new, and locals never share a slot.
//= output marked -> marked by scoped at 1
void scopes(void) {
    for (int i = 0; i < 3; i++) { // scoped
        {
            volatile int first[32];
            first[0] = i; // marked
        }
        if (i == 1) {
            volatile int second[32];
            second[0] = i; // other
        }
    }
}

jmp_buf escape;
void leap(void) {
    for (;;) {
        scalar = 1;
        longjmp(escape, 1);
    }
}

//= flow leaping -> landed
//= anti landed -> leaping by retrying at 1
//= output leaping -> leaping by retrying at 1
void jumps(void) {
    int i = 0;
    while (i++ < 3) { // retrying
        if (!setjmp(escape))
            leap();    // leaping
        (void)*(volatile int *)&scalar; // landed
    }
}

int tail_end(int at) { return a[at]; }

//= flow before_tail -> tail
int tail(int at) {
    a[at] = 1;                                     // before_tail
    __attribute__((musttail)) return tail_end(at); // tail
}

int main(void) {
    each_kind();
    nest();
    many_reads();
    by_byte();
    irreducible(0);
    irreducible(1);
    in_callees();
    fresh_storage(8);
    scopes();
    jumps();
    return tail(3) - 1;
}
