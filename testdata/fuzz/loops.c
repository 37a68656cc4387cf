// Gives each pass something to mark.
int a[64], b[64];

__attribute__((noinline)) void scale(int count) {
    for (int i = 0; i < count; i++) a[i] = 3 * b[i] + 1;
}

int main(int argc, char **argv) {
    scale(40 + argc);
    b[argc] += a[argc];
    return b[1];
}
