/* Names and text that are markup somewhere: </pre><script>window.broken = 1</script> ]]> &amp; */
#include <stdio.h>

double terms[64];

#define NAME "</svg><img src=x onerror=\"window.broken=1\">&lt;\\N|*a*`b`[c](d)]]>\x1b"
__attribute__((noinline)) double total(double *x, int n) __asm__(NAME);

double total(double *x, int n) {
    double sum = 0;
    for (int i = 1; i < n; i++) { /* <!-- {{ n }} */
        x[i] += x[i / 2];
        sum += x[i];
    }
    return sum;
}

int main(int argc, char **argv) {
    terms[0] = argc;
    printf("<b>%g</b>\n", total(terms, 63 + argc % 2));
    return 0;
}
