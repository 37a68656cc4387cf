/* Renders each line of standard input with the font that is named, and writes it in runs of grey. */

#define STB_TRUETYPE_IMPLEMENTATION
#include <kerf.h>
#include <stb/stb_truetype.h>
#include <stdio.h>

enum { WIDTH = 384, HEIGHT = 12, LONGEST = 128 };

struct page {
  stbtt_fontinfo font;
  float scale;
  int baseline;
  char line[LONGEST];
  unsigned char *runs;
  size_t size;
};

static void draw(const struct page *page, unsigned char *strip) {
  float x = 1;
  memset(strip, 0, WIDTH * HEIGHT);
  for (const unsigned char *letter = (const unsigned char *)page->line; *letter; letter++) {
    int advance, width, height, left, top;
    stbtt_GetCodepointHMetrics(&page->font, *letter, &advance, NULL);
    unsigned char *glyph = stbtt_GetCodepointBitmapSubpixel(&page->font, page->scale, page->scale, x - (int)x, 0, *letter,
                                                            &width, &height, &left, &top);
    for (int row = 0; glyph && row < height; row++)
      for (int column = 0; column < width; column++) {
        int across = (int)x + left + column, down = page->baseline + top + row;
        if (across >= 0 && across < WIDTH && down >= 0 && down < HEIGHT) strip[down * WIDTH + across] |= glyph[row * width + column];
      }
    stbtt_FreeBitmap(glyph, NULL);
    x += page->scale * (advance + stbtt_GetCodepointKernAdvance(&page->font, letter[0], letter[1]));
  }
}

static void render(struct page *page) {
  unsigned char strip[WIDTH * HEIGHT];
  draw(page, strip);
  page->size = 0;
  for (int at = 0, run; at < WIDTH * HEIGHT; at += run) {
    for (run = 1; run < 16 && at + run < WIDTH * HEIGHT && strip[at + run] >> 4 == strip[at] >> 4;) run++;
    page->runs[page->size++] = (unsigned char)((strip[at] & 0xf0) | (run - 1));
  }
}

static unsigned char *read_whole(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END) != 0) return NULL;
  size_t size = (size_t)ftell(file);
  unsigned char *bytes = malloc(size);
  rewind(file);
  return fread(bytes, 1, size, file) == size && fclose(file) == 0 ? bytes : NULL;
}

int main(int count, char **words) {
  static struct page page;
  unsigned char *font = count == 2 ? read_whole(words[1]) : NULL;
  if (!font || !stbtt_InitFont(&page.font, font, 0)) return 2;
  int ascent;
  stbtt_GetFontVMetrics(&page.font, &ascent, NULL, NULL);
  page.scale = stbtt_ScaleForPixelHeight(&page.font, HEIGHT);
  page.baseline = (int)(ascent * page.scale);
  page.runs = malloc(WIDTH * HEIGHT);
  while (fgets(page.line, sizeof page.line, stdin)) {
    KERF_PARALLEL_STAGE();
    render(&page);
    KERF_STAGE();
    fwrite(page.runs, 1, page.size, stdout);
  }
  return 0;
}
