// Each function is one case. A comment of one word labels its line, and the lines that begin with `//=`
// are all the writes after exposed reads.
#include <stdlib.h>
#include <string.h>

int x, hook_calls, numbers[4] = {3, 1, 2, 0};
char text[16] = "abc";
struct record { long words[8]; } record, *same = &record;
union { int word; char bytes[8]; } parts;

void kerf_checkpoint(void) { hook_calls++; }

//= increment -> increment
void uncut(void) { x++; } // increment

void cut_between(void) {
    int old = x;
    kerf_checkpoint();
    x = old + 1;
}

void written_first(void) {
    x = 1;
    x++;
}

//= after_cut -> after_cut
void written_in_the_region_before(void) {
    x = 1;
    kerf_checkpoint();
    x++; // after_cut
}

//= whole -> within
void by_byte(void) {
    parts.bytes[0] = 1;
    int word = parts.word; // whole
    parts.bytes[0] = 2;
    parts.bytes[4] = 2;
    parts.bytes[3] = word; // within
}

int get(void) { return x; }       // getter
void set(int value) { x = value; } // setter

//= getter -> setter
void across_functions(void) { set(get()); }

void on_the_stack(void) {
    volatile int local = 0;
    kerf_checkpoint();
    local++;
}

void atomic(void) { __atomic_fetch_add(&x, 1, __ATOMIC_SEQ_CST); }

//= overlapping -> overlapping
void moves(void) {
    record = *same;
    memmove(numbers, numbers + 1, 8); // overlapping
}

//= measure -> append
void in_libraries(void) {
    size_t length = strlen(text); // measure
    text[length + 1] = 'x';
    strcat(text, getenv("NOTHING") ?: "d"); // append
}

int counting(const void *left, const void *right) { return x++, *(const int *)left - *(const int *)right; }
int cutting(const void *left, const void *right) {
    int order = *(const int *)right - *(const int *)left;
    kerf_checkpoint();
    return order;
}

void in_one_library_call(void) { qsort(numbers, 4, sizeof *numbers, counting); }

void after_a_cut_in_a_callback(void) {
    qsort(numbers, 4, sizeof *numbers, cutting);
    for (int i = 0; i < 4; i++)
        numbers[i] = 0;
}

//= last_use -> release
void freed(void) {
    int *block = calloc(1, sizeof *block);
    kerf_checkpoint();
    int value = *block; // last_use
    free(block);        // release
    block = malloc(sizeof *block);
    *block = value;
}

int main(void) {
    void (*cases[])(void) = {
        uncut, cut_between, written_first, written_in_the_region_before, by_byte, across_functions, on_the_stack,
        atomic, moves, in_libraries, in_one_library_call, after_a_cut_in_a_callback, freed,
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        kerf_checkpoint();
        cases[i]();
    }
}
