/* Writes the input of transcode.c. Arguments: the number of frames, their side, and a seed. */

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>
#include <stdint.h>

static unsigned char jpeg[1 << 22];
static uint32_t length;

static void append(void *context, void *bytes, int count) {
  (void)context;
  memcpy(jpeg + length, bytes, (size_t)count);
  length += (uint32_t)count;
}

int main(int count, char **words) {
  if (count != 4) return 2;
  int frames = atoi(words[1]), side = atoi(words[2]);
  uint32_t noise = (uint32_t)atoi(words[3]);
  unsigned char *pixels = malloc((size_t)side * side * 3);
  for (int frame = 0; frame < frames; frame++) {
    for (int at = 0; at < side * side * 3; at++) {
      int x = at / 3 % side - side / 2, y = at / 3 / side - frame % side;
      noise = noise * 1664525 + 1013904223;
      pixels[at] = (unsigned char)((x * x + y * y) / (8 + at % 3 * 5) % 192 + (noise >> 28));
    }
    length = 0;
    stbi_write_jpg_to_func(append, NULL, side, side, 3, pixels, 85);
    fwrite(&length, sizeof length, 1, stdout);
    fwrite(jpeg, 1, length, stdout);
  }
  return 0;
}
