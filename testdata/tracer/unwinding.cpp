// Exceptions, also through a library, labelled as in loops.c.
#include <cstdlib>

int cells[8], keys[2];

void fail(int at) {
    for (;;) {
        cells[at] = at;
        throw at;
    }
}

int refuse(const void *, const void *) {
    fail(7);
    return 0;
}

//= flow thrower -> caught
//= flow thrower -> later by trying at 2
//= flow sorting -> after_sorting
int main() {
    int sum = 0;
    for (int i = 2; i < 6; i++) { // trying
        try {
            if (i < 4) fail(i); // thrower
        } catch (int) {
            sum += cells[i]; // caught
        }
        sum += cells[i - 2]; // later
    }
    try {
        std::qsort(keys, 2, sizeof *keys, refuse); // sorting
    } catch (int) {
    }
    sum += cells[7]; // after_sorting
    return sum != 17;
}
