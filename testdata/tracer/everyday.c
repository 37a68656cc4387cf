// Much of the C library, twice over, so that each call meets what the others left behind.
#define _GNU_SOURCE
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

char line[128], words[64], *end, file_buffer[256];
volatile double real = -1.5;
volatile long sink;
int numbers[5] = {5, 3, 4, 1, 2}, written, signals;
wchar_t wide[16];

static void format(const char *pattern, ...) {
    va_list list, copy;
    va_start(list, pattern);
    va_copy(copy, list);
    vsnprintf(line, sizeof line, pattern, list);
    vfprintf(stdout, pattern, copy);
    va_end(copy);
    va_end(list);
}

static int order(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }
static void on_signal(int number) { signals += number; }
static void at_end(void) { printf("%d\n", signals); }

static void strings(int round) {
    strcpy(words, "one two,three");
    for (char *word = strtok(words, " ,"); word; word = strtok(NULL, " ,"))
        sink += strlen(word) + toupper(*word) + !!isalpha(*word);
    format("%d %s %.2f\n", round, words, real);
    strncat(line, words, 2);
    char *copy = strdup(line), *made;
    sink += strcasecmp(copy, words) + strspn(copy, "01 ") + !strstr(copy, words) + strcoll(copy, line);
    sink += strtol(copy, &end, 10) + *end + atoi(copy) + strtod(copy, &end) + atof(line);
    sink += asprintf(&made, "%s%n", copy, &written) + *made + written;
    sink += sscanf(copy, "%d %3s", &written, words) + mbstowcs(wide, words, 8) + wcslen(wide);
    free(made);
    free(copy);
}

static void files(int round) {
    FILE *file = fopen("everyday.txt", "w+");
    if (round)
        setvbuf(file, file_buffer, _IOFBF, sizeof file_buffer);
    fprintf(file, "%s\nsecond\n", words);
    fputs(line, file);
    fwrite(numbers, 1, sizeof numbers, file);
    rewind(file);
    sink += *fgets(line, sizeof line, file) + ungetc(getc(file), file) + ftell(file);
    char *got = NULL;
    size_t room = 0;
    sink += getline(&got, &room, file) + *got + fscanf(file, "%3s", words) + fread(line, 1, 4, file) + feof(file);
    free(got);
    fclose(file);
    struct stat facts;
    int descriptor = open("everyday.txt", O_RDONLY);
    sink += fstat(descriptor, &facts) + facts.st_size + read(descriptor, line, 3) + close(descriptor);
    remove("everyday.txt");
    errno = 0;
    if (!fopen("everyday.txt", "r"))
        printf("%s %m %d\n", strerror(errno), errno);
    sink += getchar();
    putchar('.');
    fflush(stdout);
}

static void the_rest(int round) {
    sink += isnan(sqrt(real)) + isnan(log(real)) + pow(real, 2) + exp(real) + lgamma(real) + signgam + errno;
    srand(round);
    sink += rand() + random() + lrand48() + drand48();
    qsort(numbers, 5, sizeof *numbers, order);
    sink += !bsearch(&round, numbers, 5, sizeof *numbers, order);
    time_t now;
    struct timeval precise;
    time(&now);
    gettimeofday(&precise, NULL);
    struct tm *parts = gmtime(&now);
    sink += precise.tv_usec + parts->tm_year + clock() + strftime(line, sizeof line, "%Y", localtime(&now));
    sink += mktime(parts) + *ctime(&now);
    setenv("ROUND", round ? "1" : "0", 1);
    sink += *getenv("ROUND") + *setlocale(LC_ALL, "C") + *localeconv()->decimal_point;
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    sink += signals;
}

static void odds_and_ends(int round) {
    char *rest = strcpy(words, "12 ab:cd"), *state, *options[] = {"name", "-v", NULL};
    sink += *strtok_r(rest, " ", &state) + *strsep(&state, ":") + strxfrm(line, state, 8) + !memccpy(line, words, 0, 8);
    sink += strtoul(words, NULL, 0) + strtoll(words, &end, 16) + strtof(words, NULL) + atol(words) + tolower(*words);
    sink += sprintf(line, "%ls %e", wide, real) + wcstombs(line, wide, 8) + mblen(words, 1) + btowc('a');
    optind = 1;
    sink += getopt(2, options, "v") + optind + !getcwd(line, sizeof line) + sysconf(_SC_PAGESIZE) + isatty(0);
    perror("");
    FILE *file = tmpfile();
    sink += fputc('a', file) + fseek(file, 0, SEEK_SET) + fgetc(file) + ferror(file) + fileno(file);
    sink += lseek(fileno(file), 0, SEEK_SET) + write(fileno(file), words, 2) + access(".", R_OK) + usleep(1);
    clearerr(file);
    fclose(file);
    time_t then = round;
    struct tm parts;
    struct timespec instant;
    sink += localtime_r(&then, &parts)->tm_hour + gmtime_r(&then, &parts)->tm_min + *asctime(&parts);
    sink += clock_gettime(CLOCK_MONOTONIC, &instant) + instant.tv_nsec + rand_r((unsigned *)&written);
    double whole;
    sink += modf(real, &whole) + whole + isinf(ldexp(real, 9999)) + fmod(real, 2) + tgamma(real) + atan2(real, 1);
    void *block;
    sink += posix_memalign(&block, 64, 8);
    free(realloc(block, 99));
    free(strndup(words, 1));
    puts(words);
}

static sigjmp_buf recovery;
static void on_fault(int number) { signals++, siglongjmp(recovery, number); }
__attribute__((noinline)) static void leap(void) { siglongjmp(recovery, 1); }

static void jumps(void) {
    int *volatile nowhere = NULL;
    signal(SIGSEGV, on_fault);
    if (!sigsetjmp(recovery, 1))
        *nowhere = 1;
    if (!sigsetjmp(recovery, 1))
        leap();
    printf("%d\n", signals);
}

int main(void) {
    atexit(at_end);
    jumps();
    for (volatile int round = 0; round < 2; round++) {
        strings(round);
        files(round);
        the_rest(round);
        odds_and_ends(round);
    }
    exit(0);
}
