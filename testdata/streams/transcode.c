/* Decodes a stream of JPEG frames, sharpens each, and writes it as PNG. Each frame follows its length in four bytes. */

#define STBI_ONLY_JPEG
#define STBI_NO_SIMD
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <kerf.h>
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>
#include <stdint.h>

enum { CHANNELS = 3, LARGEST = 1 << 24 };

static unsigned char *sharpened(const unsigned char *in, int width, int height) {
  int row = width * CHANNELS;
  unsigned char *out = malloc((size_t)row * height);
  memcpy(out, in, (size_t)row * height);
  for (int y = 1; y + 1 < height; y++)
    for (int at = y * row + CHANNELS; at < (y + 1) * row - CHANNELS; at++) {
      int value = 5 * in[at] - in[at - CHANNELS] - in[at + CHANNELS] - in[at - row] - in[at + row];
      out[at] = value < 0 ? 0 : value > 255 ? 255 : value;
    }
  return out;
}

int main(void) {
  uint32_t length;
  int frames = 0;
  while (fread(&length, sizeof length, 1, stdin) == 1 && length <= LARGEST) {
    unsigned char *jpeg = malloc(length);
    if (fread(jpeg, 1, length, stdin) != length) break;

    KERF_PARALLEL_STAGE();
    int width, height, channels;
    unsigned char *pixels = stbi_load_from_memory(jpeg, (int)length, &width, &height, &channels, CHANNELS);
    free(jpeg);
    if (!pixels) continue;

    KERF_PARALLEL_STAGE();
    unsigned char *sharp = sharpened(pixels, width, height);
    stbi_image_free(pixels);

    KERF_PARALLEL_STAGE();
    int size;
    unsigned char *png = stbi_write_png_to_mem(sharp, 0, width, height, CHANNELS, &size);
    free(sharp);

    KERF_STAGE();
    fwrite(png, 1, (size_t)size, stdout);
    free(png);
    frames++;
  }
  printf("\n%d frames\n", frames);
  return 0;
}
