/* shapes SHAPE WIDTH DEPTH GRAIN: task graphs unlike the kernels', each task doing about GRAIN steps.

   rounds     DEPTH rounds of WIDTH equal tasks, with a wait after each
   uneven     the same, but a task takes from 1 to 16 times as long
   chains     WIDTH independent chains of DEPTH tasks
   stencil    the same, but a task also waits for its two neighbours of the step before
   wavefront  a grid in which a task waits for those above it and to its left
   tree       each task makes WIDTH children, down to DEPTH, and works before and after them */
#include "image.h"

enum { MOST = 1024 };

static int width, depth, grain;
static uint32_t cells[2][MOST + 2], table[256];

static __attribute__((noinline)) uint32_t work(uint32_t value, int steps) {
    for (int i = 0; i < steps; i++)
        value = (value ^ value >> 13) * 2654435761u + table[value >> 24];
    return value;
}

static void in_rounds(int spread) {
    for (int round = 0; round < depth; round++) {
        for (int i = 0; i < width; i++) {
#pragma omp task
            cells[0][i] = work(cells[0][i] + i, grain << table[(i + 7 * round) % 256] % spread);
        }
#pragma omp taskwait
    }
}

static void rounds(void) {
    in_rounds(1);
}

static void uneven(void) {
    in_rounds(5);
}

static void chains(void) {
    for (int step = 0; step < depth; step++) {
        for (int i = 0; i < width; i++) {
#pragma omp task depend(inout : cells[0][i])
            cells[0][i] = work(cells[0][i] + i, grain);
        }
    }
}

static void stencil(void) {
    for (int step = 0; step < depth; step++) {
        uint32_t *old = cells[step % 2], *new = cells[1 - step % 2];
        for (int i = 1; i <= width; i++) {
#pragma omp task depend(in : old[i - 1], old[i], old[i + 1]) depend(out : new[i])
            new[i] = work(old[i - 1] + old[i] + old[i + 1] + i, grain);
        }
    }
}

static void wavefront(void) {
    for (int row = 0; row < depth; row++) {
        for (int i = 1; i <= width; i++) {
#pragma omp task depend(in : cells[0][i - 1]) depend(inout : cells[0][i])
            cells[0][i] = work(cells[0][i - 1] + cells[0][i] + i, grain);
        }
    }
}

static uint32_t branch(uint32_t value, int levels) {
    value = work(value, grain / 2);
    uint32_t children[width], *results = children;
    for (int i = 0; levels > 0 && i < width; i++) {
#pragma omp task
        results[i] = branch(value + i, levels - 1);
    }
#pragma omp taskwait
    for (int i = 0; levels > 0 && i < width; i++)
        value += results[i];
    return work(value, grain / 2);
}

static void tree(void) {
    cells[0][0] = branch(1, depth);
}

int main(int argc, char **argv) {
    static const struct { const char *name; void (*create_tasks)(void); } shapes[] = {
        {"rounds", rounds},   {"uneven", uneven},       {"chains", chains},
        {"stencil", stencil}, {"wavefront", wavefront}, {"tree", tree}};
    width = size_argument(argc, argv, 2, 16), depth = size_argument(argc, argv, 3, 4);
    grain = size_argument(argc, argv, 4, 1000);
    if (width > MOST)
        fail("the graph is too wide");
    uint64_t seed = 5;
    for (int i = 0; i < 256; i++)
        table[i] = next_random(&seed);
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        if (strcmp(shapes[i].name, argc > 1 ? argv[1] : "rounds") == 0) {
            process_frames(1, argv, shapes[i].create_tasks);
            print_checksum("cells", cells, sizeof cells);
            return 0;
        }
    }
    fail("there is no such shape");
}
