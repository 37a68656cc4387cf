/* wordcount [KILOBYTES]: counts words in a growing hash table, then ranks them in an AVL tree. */
#include "samples.h"

struct word {
    const char *text;
    int length, count, height;
    uint32_t hash;
    struct word *next, *children[2];
};

struct table {
    struct word **buckets;
    size_t capacity, count;
};

static void grow(struct table *table) {
    size_t capacity = 2 * table->capacity;
    struct word **buckets = allocate(capacity, sizeof *buckets);
    for (size_t i = 0; i < table->capacity; i++) {
        for (struct word *word = table->buckets[i], *next; word; word = next) {
            next = word->next;
            word->next = buckets[word->hash & (capacity - 1)];
            buckets[word->hash & (capacity - 1)] = word;
        }
    }
    free(table->buckets);
    table->buckets = buckets;
    table->capacity = capacity;
}

static void count_word(struct table *table, const char *text, int length) {
    uint32_t hash = checksum(CHECKSUM_START, text, length);
    struct word **bucket = &table->buckets[hash & (table->capacity - 1)];
    for (struct word *word = *bucket; word; word = word->next) {
        if (word->hash == hash && word->length == length && memcmp(word->text, text, length) == 0) {
            word->count++;
            return;
        }
    }
    struct word *word = allocate(1, sizeof *word);
    *word = (struct word){.text = text, .length = length, .count = 1, .height = 1, .hash = hash, .next = *bucket};
    *bucket = word;
    if (++table->count > table->capacity)
        grow(table);
}

static int height(const struct word *tree) { return tree ? tree->height : 0; }

static void update_height(struct word *tree) {
    int left = height(tree->children[0]), right = height(tree->children[1]);
    tree->height = 1 + (left > right ? left : right);
}

static struct word *lift_child(struct word *tree, int side) {
    struct word *child = tree->children[side];
    tree->children[side] = child->children[!side];
    child->children[!side] = tree;
    update_height(tree);
    update_height(child);
    return child;
}

/* The most frequent word comes first; ties go by first appearance. */
static struct word *insert(struct word *tree, struct word *word) {
    if (!tree)
        return word;
    int side = word->count != tree->count ? word->count < tree->count : word->text > tree->text;
    struct word *child = tree->children[side] = insert(tree->children[side], word);
    update_height(tree);
    if (height(child) - height(tree->children[!side]) < 2)
        return tree;
    if (height(child->children[!side]) > height(child->children[side]))
        tree->children[side] = lift_child(child, !side);
    return lift_child(tree, side);
}

static uint32_t sum_and_free(struct word *tree, uint32_t sum) {
    if (!tree)
        return sum;
    sum = sum_and_free(tree->children[0], sum);
    sum = checksum(sum + tree->count, tree->text, tree->length);
    sum = sum_and_free(tree->children[1], sum);
    free(tree);
    return sum;
}

int main(int argc, char **argv) {
    char *text = sample_text(1024ul * size_argument(argc, argv, 1, 4000));
    struct table table = {allocate(16, sizeof(struct word *)), 16, 0};
    for (const char *p = text; *p;) {
        const char *start = p;
        while (*p >= 'a' && *p <= 'z')
            p++;
        if (p > start)
            count_word(&table, start, (int)(p - start));
        else
            p++;
    }
    struct word *ranking = NULL;
    for (size_t i = 0; i < table.capacity; i++)
        for (struct word *word = table.buckets[i]; word; word = word->next)
            ranking = insert(ranking, word);
    printf("%zu words, height %d\n", table.count, height(ranking));
    printf("checksum %08x\n", sum_and_free(ranking, CHECKSUM_START));
    free(table.buckets);
    free(text);
    return 0;
}
