#include "tokenizer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 49152, LONGEST_TOKEN = 255, NONE = 0xFFFF };

/* A merged token has its two parts, a single byte has NONE and that byte, and a special token has NONE twice. */
typedef struct {
  uint16_t left, right, token;
} Parts;

static Parts by_token[WORDS], by_parts[WORDS];

static int compare_parts(const void* first, const void* second) {
  const Parts *a = first, *b = second;
  return a->left != b->left ? a->left - b->left : a->right - b->right;
}

/* The token that has these parts, or NONE. */
static int find(int left, int right) {
  const Parts key = {(uint16_t)left, (uint16_t)right, 0};
  const Parts* found = bsearch(&key, by_parts, WORDS, sizeof key, compare_parts);
  return found ? found->token : NONE;
}

const char* load_tokenizer(const char* path) {
  static unsigned char bytes[4 * WORDS + 1];
  static int lengths[WORDS];
  FILE* file = fopen(path, "rb");
  if (!file) return strerror(errno);
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  if (size != 4 * WORDS) return size < 4 * WORDS ? "it is cut short" : "it is too long";
  for (int token = 0; token < WORDS; ++token) {
    const unsigned char* own = bytes + 4 * token;
    const int left = own[0] | own[1] << 8, right = own[2] | own[3] << 8;
    /* Short tokens, made of earlier ones, keep print_token's recursion finite and shallow. */
    if (left != NONE && (left >= token || right >= token)) return "it is damaged";
    lengths[token] = left == NONE ? 1 : lengths[left] + lengths[right];
    if (lengths[token] > LONGEST_TOKEN) return "it is damaged";
    by_token[token] = by_parts[token] = (Parts){(uint16_t)left, (uint16_t)right, (uint16_t)token};
  }
  qsort(by_parts, WORDS, sizeof *by_parts, compare_parts);
  return NULL;
}

void print_token(int32_t token, FILE* out) {
  const Parts parts = by_token[token];
  if (parts.left != NONE) {
    print_token(parts.left, out);
    print_token(parts.right, out);
  } else if (parts.right != NONE) {
    fputc(parts.right, out);
  }
}

typedef enum { END, SPACE, DIGIT, LETTER, SYMBOL } Kind;

/* This is exact for ASCII. Beyond it, the table stands in for Unicode's categories: it has the spaces and the common
 * punctuation, symbols and emoji, and all else counts as a letter. So text with other digits or marks may be split
 * otherwise than in training, though its tokens still spell the same text. The first range that fits decides. */
static const struct {
  uint32_t first, last;
  Kind kind;
} KINDS[] = {
    {0, 0, END}, {'\t', '\r', SPACE}, {' ', ' ', SPACE}, {'0', '9', DIGIT}, {'A', 'Z', LETTER}, {'a', 'z', LETTER},
    {0x85, 0x85, SPACE}, {0xA0, 0xA0, SPACE}, {0x2000, 0x200A, SPACE}, {0x2028, 0x2029, SPACE},
    {0x202F, 0x202F, SPACE}, {0x3000, 0x3000, SPACE},
    {0xB2, 0xB3, DIGIT}, {0xB9, 0xB9, DIGIT}, {0xBC, 0xBE, DIGIT}, {0xB5, 0xB5, LETTER},
    {0x01, 0xBF, SYMBOL}, {0xD7, 0xD7, SYMBOL}, {0xF7, 0xF7, SYMBOL}, {0x300, 0x36F, SYMBOL},
    {0x200B, 0x2BFF, SYMBOL}, {0x3001, 0x303F, SYMBOL}, {0xFE00, 0xFF20, SYMBOL}, {0x1F000, 0x1FAFF, SYMBOL},
};

/* The kind of the UTF-8 character at `at`, and where the next one starts. Malformed UTF-8 is read as far as it goes. */
static Kind kind_at(const char* at, const char** next) {
  uint32_t code = (unsigned char)*at++;
  int more = code >= 0xF0 ? 3 : code >= 0xE0 ? 2 : code >= 0xC0 ? 1 : 0;
  const int is_ascii = code < 0x80;
  if (more) code &= 0x3Fu >> more;
  for (; more && (*at & 0xC0) == 0x80; --more) code = code << 6 | (*at++ & 0x3F);
  *next = at;
  if (more || (!is_ascii && code < 0x80)) return SYMBOL;
  for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; ++i) {
    if (KINDS[i].first <= code && code <= KINDS[i].last) return KINDS[i].kind;
  }
  return LETTER;
}

/* The end of the piece that starts at `text`. Each digit is a piece, and what lies between digits is split by
 *   's|'t|'re|'ve|'m|'ll|'d| ?LETTER+| ?SYMBOL+|SPACE+(?!\S)|SPACE+  */
static const char* end_of_piece(const char* text) {
  static const char* const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
  for (size_t i = 0; i < sizeof contractions / sizeof *contractions; ++i) {
    const size_t length = strlen(contractions[i]);
    if (strncmp(text, contractions[i], length) == 0) return text + length;
  }
  const char *last = text, *end, *next;
  Kind kind = kind_at(text, &end), following = kind_at(end, &next);
  if (kind == DIGIT) return end;
  if (*text == ' ' && (following == LETTER || following == SYMBOL)) kind = following;
  while (following == kind) {
    last = end;
    end = next;
    following = kind_at(end, &next);
  }
  const int leaves_a_space = kind == SPACE && last != text && (following == LETTER || following == SYMBOL);
  return leaves_a_space ? last : end;
}

/* Merges neighbours until none can be, and returns how many tokens remain. The lowest token has the first rank. */
static int merge(int32_t* tokens, int count) {
  for (;;) {
    int best = NONE, kept = 0;
    for (int i = 0; i + 1 < count; ++i) {
      const int merged = find(tokens[i], tokens[i + 1]);
      if (merged < best) best = merged;
    }
    if (best == NONE) return count;
    for (int i = 0; i < count; ++i) {
      const int matches = i + 1 < count && tokens[i] == by_token[best].left && tokens[i + 1] == by_token[best].right;
      tokens[kept++] = matches ? best : tokens[i];
      i += matches;
    }
    count = kept;
  }
}

int encode(const char* text, int32_t* tokens) {
  int count = 0;
  while (*text) {
    int length = 0;
    for (const char* end = end_of_piece(text); text < end; ++text) {
      /* A few rare bytes have no token, and are dropped, as Hugging Face's tokenizer drops them. */
      const int token = find(NONE, (unsigned char)*text);
      if (token != NONE) tokens[count + length++] = token;
    }
    count += merge(tokens + count, length);
  }
  return count;
}
