/* Prints results of libm that a library of Rust's would replace with its own, and where each function came from. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>

int main(void) {
    double (*volatile functions[])(double) = {sqrt, cbrt, exp, log, sin, floor, rint};
    for (unsigned f = 0; f < sizeof functions / sizeof *functions; f++) {
        Dl_info place;
        printf("%s", dladdr((void *)functions[f], &place) ? place.dli_fname : "?");
        for (int i = -3; i < 50; i++)
            printf(" %a", functions[f](i * 0.37));
        puts("");
    }
    return 0;
}
