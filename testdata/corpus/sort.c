/* sort [COUNT]: sorts the same numbers with quicksort, merge sort and radix sort. */
#include "common.h"

static void insertion_sort(uint32_t *items, int count) {
    for (int i = 1; i < count; i++) {
        uint32_t item = items[i];
        int j = i;
        for (; j > 0 && items[j - 1] > item; j--)
            items[j] = items[j - 1];
        items[j] = item;
    }
}

static void quicksort(uint32_t *items, int count) {
    if (count <= 12) {
        insertion_sort(items, count);
        return;
    }
    uint32_t pivot = items[count / 2];
    int low = 0, high = count - 1;
    while (low <= high) {
        while (items[low] < pivot)
            low++;
        while (items[high] > pivot)
            high--;
        if (low <= high) {
            uint32_t item = items[low];
            items[low++] = items[high];
            items[high--] = item;
        }
    }
    quicksort(items, high + 1);
    quicksort(items + low, count - low);
}

static void merge_sort(uint32_t *items, uint32_t *scratch, int count) {
    if (count < 2)
        return;
    int half = count / 2;
    merge_sort(items, scratch, half);
    merge_sort(items + half, scratch, count - half);
    int left = 0, right = half;
    for (int i = 0; i < count; i++) {
        if (right == count || (left < half && items[left] <= items[right]))
            scratch[i] = items[left++];
        else
            scratch[i] = items[right++];
    }
    memcpy(items, scratch, count * sizeof *items);
}

static void radix_sort(uint32_t *items, uint32_t *scratch, int count) {
    for (int shift = 0; shift < 32; shift += 8) {
        int starts[257] = {0};
        for (int i = 0; i < count; i++)
            starts[(items[i] >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (int i = 0; i < count; i++)
            scratch[starts[items[i] >> shift & 255]++] = items[i];
        uint32_t *sorted = scratch;
        scratch = items;
        items = sorted;
    }
}

static void fill(uint32_t *items, int count) {
    uint64_t seed = 4;
    for (int i = 0; i < count; i++)
        items[i] = next_random(&seed);
}

static void report(const char *name, const uint32_t *items, int count) {
    for (int i = 1; i < count; i++)
        if (items[i - 1] > items[i])
            fail("not sorted");
    printf("%s: checksum %08x\n", name, checksum(CHECKSUM_START, items, count * sizeof *items));
}

int main(int argc, char **argv) {
    int count = size_argument(argc, argv, 1, 250000);
    uint32_t *items = allocate(count, sizeof *items);
    uint32_t *scratch = allocate(count, sizeof *scratch);

    fill(items, count);
    quicksort(items, count);
    report("quicksort", items, count);

    fill(items, count);
    merge_sort(items, scratch, count);
    report("merge sort", items, count);

    fill(items, count);
    radix_sort(items, scratch, count);
    report("radix sort", items, count);

    free(scratch);
    free(items);
    return 0;
}
