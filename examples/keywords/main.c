// The firmware. Clips in flash stand in for a microphone, and after each it prints a line for run.py: the most
// instructions that a hop took, those of the decision, the bytes of stack, and the bits of each score.
#include <string.h>

#include "board.h"
#include "clips.h"
#include "spotter.h"

enum { kHop = 320 };

static char memory[SPOTTER_MODEL_BYTES];

static void print_hex(uint32_t word) {
  char text[] = "00000000 ";
  for (int at = 7; word; --at, word >>= 4) text[at] = "0123456789abcdef"[word & 15];
  board_write(text);
}

int main(void) {
  spotter_model* model;
  if (spotter_init(memory, sizeof memory, &model)) return 1;
  for (int clip = 0; clip < kClips; ++clip) {
    uint32_t per_hop = 0;
    for (int at = 0; at + kHop <= kClipSamples; at += kHop) {
      const uint32_t start = board_instructions();
      if (spotter_listen(model, kSamples[clip] + at)) return 1;
      const uint32_t spent = board_instructions() - start;
      if (spent > per_hop) per_hop = spent;
    }

    float scores[kLabels];
    const uint32_t start = board_instructions();
    if (spotter_decide(model, scores)) return 1;
    const uint32_t per_decision = board_instructions() - start;

    print_hex(per_hop);
    print_hex(per_decision);
    print_hex(board_stack_bytes());
    for (int label = 0; label < kLabels; ++label) {
      uint32_t bits;
      memcpy(&bits, &scores[label], sizeof bits);
      print_hex(bits);
    }
    board_write("\n");
  }
  return 0;
}
