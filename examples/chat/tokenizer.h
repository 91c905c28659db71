/* SmolLM2's byte-level BPE tokenizer. */
#ifndef TOKENIZER_H
#define TOKENIZER_H

#include <stdint.h>
#include <stdio.h>

enum { TURN_START = 1, TURN_END = 2 }; /* <|im_start|> and <|im_end|> */

/* Reads the file that build.py writes. Returns NULL, or what is wrong with the file. */
const char* load_tokenizer(const char* path);

/* Writes at most one token for each byte, and returns their number. No text gives a special token. */
int encode(const char* text, int32_t* tokens);

/* Prints a token's bytes, which may be only a part of a character. A special token has none. */
void print_token(int32_t token, FILE* out);

#endif
