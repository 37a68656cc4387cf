/* What every corpus program needs: its size, repeatable random numbers, memory, files and a checksum. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline _Noreturn void fail(const char *message) {
    fprintf(stderr, "error: %s\n", message);
    exit(1);
}

/* The positive number in argv[index], or `fallback` when there are fewer arguments. */
static inline int size_argument(int argc, char **argv, int index, int fallback) {
    int size = index < argc ? atoi(argv[index]) : fallback;
    if (size <= 0)
        fail("the size must be a positive number");
    return size;
}

static inline void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

static inline unsigned char *read_file(const char *path, size_t *length) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END) != 0)
        fail("cannot open the input file");
    *length = (size_t)ftell(file);
    rewind(file);
    unsigned char *bytes = allocate(*length + 1, 1);
    if (fread(bytes, 1, *length, file) != *length)
        fail("cannot read the input file");
    fclose(file);
    return bytes;
}

/* The high bits of a 64-bit linear congruential generator. */
static inline uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 33);
}

/* FNV-1a. */
#define CHECKSUM_START 2166136261u

static inline uint32_t checksum(uint32_t sum, const void *data, size_t length) {
    const unsigned char *bytes = data;
    for (size_t i = 0; i < length; i++)
        sum = (sum ^ bytes[i]) * 16777619u;
    return sum;
}
