// Accesses inside library calls, labelled as in loops.c.
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Alignas(64) char text[64];
int numbers[4] = {3, 1, 2, 0}, calls;
volatile long sink;

// The C library loads the bytes past the end too, and depends on none of them.
//= flow inside -> measure
//= flow inside -> format
//= anti measure -> again
//= anti format -> again
//= output inside -> again
void strings(void) {
    char out[16];
    text[0] = 'a';                           // inside
    text[2] = 'b';                           // past_end
    size_t length = strlen(text);            // measure
    snprintf(out, sizeof out, "<%s>", text); // format
    text[3] = 'c';                           // past_end_again
    text[0] = length;                        // again
}

//= flow split -> exponent
//= flow scan -> scanned
void results(void) {
    frexp(8.0 + calls, &numbers[0]); // split
    sscanf("7", "%d", &numbers[1]);  // scan
    int first = numbers[0];          // exponent
    int second = numbers[1];         // scanned
    int third = numbers[2];          // untouched
    sink = first + second + third;
}

//= flow fails -> errno_read
void through_errno(void) {
    strtol("99999999999999999999", NULL, 10); // fails
    int error = errno;                        // errno_read
    sink = error;
}

//= flow store_sent -> send
//= flow receive -> load_received
void through_the_kernel(void) {
    int ends[2];
    pipe(ends);
    text[8] = 'x';                 // store_sent
    write(ends[1], text + 8, 1);   // send
    read(ends[0], text + 16, 8);   // receive
    char received = text[16];      // load_received
    char not_received = text[17];  // load_not_received
    sink = received + not_received;
}

int compare(const void *left, const void *right) {
    calls++;
    return *(const int *)left - *(const int *)right;
}

// The library moves elements after the callback has returned.
//= flow sort -> load_calls
//= flow sort -> load_sorted
void callbacks(void) {
    qsort(numbers, 4, sizeof *numbers, compare); // sort
    int count = calls;                           // load_calls
    int least = numbers[0];                      // load_sorted
    sink = count + least;
}

//= flow store_pointed -> through_pointer
void pointers(void) {
    int (*volatile parse)(const char *) = atoi;
    text[32] = '5';   // store_pointed
    parse(text + 32); // through_pointer
}

//= flow zeroed -> load_zero
//= output zeroed -> grown
//= anti load_zero -> grown
//= flow grown -> load_moved
void heap(void) {
    int *block = calloc(4, sizeof *block); // zeroed
    int zero = block[3];                   // load_zero
    block = realloc(block, 4096);          // grown
    int moved = block[3];                  // load_moved
    sink = zero + moved;
}

//= flow seed -> draw
//= anti seed -> draw
//= output seed -> draw
void hidden_state(void) {
    srand(1); // seed
    rand();   // draw
}

int main(void) {
    strings();
    results();
    through_errno();
    through_the_kernel();
    callbacks();
    pointers();
    heap();
    hidden_state();
}
