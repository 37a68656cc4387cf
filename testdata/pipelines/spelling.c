/* spelling [KILOBYTES]: cuts a text into words, finds the nearest entry of a dictionary for each, and counts. */
#include "../corpus/samples.h"

#include <kerf.h>

enum { ENTRIES = 12, LONGEST = 8 };

static const char dictionary[ENTRIES][LONGEST + 1] = {"kato",  "rien", "musalo", "nedi",   "orpe",  "anvith",
                                                      "gusto", "lone", "sari",   "dimuka", "peran", "thor"};

static int distance(const char *word, int length, const char *entry) {
    int row[LONGEST + 1], width = strlen(entry);
    for (int j = 0; j <= width; j++)
        row[j] = j;
    for (int i = 0; i < length; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= width; j++) {
            int changed = diagonal + (word[i] != entry[j - 1]);
            int moved = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
            diagonal = row[j];
            row[j] = changed < moved ? changed : moved;
        }
    }
    return row[width];
}

int main(int argc, char **argv) {
    const char *text = sample_text(1024 * (size_t)size_argument(argc, argv, 1, 8));
    uint32_t counts[ENTRIES] = {0};
    kerf_roi_begin();
    while (*text) {
        int length = 0, best = 0, least = 1 << 30;
        while (text[length] > ' ')
            length++;
        for (int entry = 0; entry < ENTRIES; entry++) {
            int cost = distance(text, length, dictionary[entry]);
            if (cost < least)
                least = cost, best = entry;
        }
        counts[best]++;
        text += length + (text[length] != '\0');
    }
    kerf_roi_end();
    printf("checksum %08x\n", checksum(CHECKSUM_START, counts, sizeof counts));
    return 0;
}
