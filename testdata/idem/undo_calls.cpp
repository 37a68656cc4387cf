// For undo.c: calls after which the log's cursor is read again, or the log emptied. The status says which went wrong.

#define APART __attribute__((noinline))

extern "C" {
alignas(8) char state[4096];
__attribute__((pure)) int roll_back(int) noexcept;
}

APART void may_throw(int i) {
    state[9]++;
    if (i % 7 == 0) throw i;
}

APART __attribute__((annotate("kerf.no_checkpoint"))) void keeps_no_log(int i) { state[i & 63] += 3; }

// The call returns to a block that the store reaches too.
APART void rejoins(int i) {
    try {
        if (i & 1) may_throw(i);
        else state[i & 1023] ^= i;
        state[2000 + (i & 255)]++;
    } catch (int) {
        state[3]++;
    }
}

APART int check(int i) { return roll_back(i); }

int main() {
    int wrong = 0;
    for (int i = 1; i < 100; i++) rejoins(i), wrong |= check(i);
    for (int i = 1; i < 100; i++) keeps_no_log(i), wrong |= check(i) << 1;
    return wrong;
}
