/* Answers a question with SmolLM2-135M-Instruct, and prints each token as it is made. build.py builds it. */
#define _POSIX_C_SOURCE 200809L

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "smollm.h"
#include "tokenizer.h"

enum { CONTEXT = 2048 /* As in smollm.py. */, QUESTION_BYTES = 8 * CONTEXT, TURN_BYTES = QUESTION_BYTES + 16 };

static const char USAGE[] =
    "usage: chat [-n TOKENS] [-t] QUESTION\n"
    "  -n  the most tokens in the answer; 256 by default\n"
    "  -t  print the prompt's tokens, and no answer\n"
    "Put the question in quotes, and after -- if it starts with a dash.";
static const char SYSTEM[] = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";

static void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  exit(1);
}

static void check(int status) {
  if (status != 0) fail("%s", smollm_last_error());
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The path of a file in this program's folder. It lasts until the next call. */
static const char* beside_program(const char* name) {
  static char path[4096];
  const ssize_t length = readlink("/proc/self/exe", path, sizeof path);
  if (length <= 0 || (size_t)length + strlen(name) >= sizeof path) fail("cannot find this program's folder");
  path[length] = '\0';
  strcpy(strrchr(path, '/') + 1, name);
  return path;
}

/* One turn of the model's chat template. Without a text, the turn stays open for the model to fill. */
static int encode_turn(const char* role, const char* text, int32_t* tokens) {
  static char turn[TURN_BYTES];
  snprintf(turn, sizeof turn, "%s\n%s", role, text ? text : "");
  int count = 0;
  tokens[count++] = TURN_START;
  count += encode(turn, tokens + count);
  if (!text) return count;
  tokens[count++] = TURN_END;
  return count + encode("\n", tokens + count);
}

static void answer(const int32_t* prompt, int length, long most) {
  smollm_model* model;
  check(smollm_create(beside_program("smollm/weights.safetensors"), &model));

  int32_t position = 0, token;
  const double start = seconds();
  check(smollm_next_token(model, length, prompt, &position, &token));
  const double prompted = seconds();
  int made = 1;
  for (position = length; token != TURN_END; ++position, ++made) {
    print_token(token, stdout);
    if (fflush(stdout) != 0) fail("cannot write the answer");
    if (made == most || position == CONTEXT) break;
    const int32_t last = token;
    check(smollm_next_token(model, 1, &last, &position, &token));
  }
  const double end = seconds();
  puts("");
  fflush(stdout);

  if (token != TURN_END) fprintf(stderr, "[cut short: %s]\n", made == most ? "-n allows more" : "the context is full");
  fprintf(stderr, "prompt: %d tokens, %.0f tokens/s; answer: %d tokens", length, length / (prompted - start), made);
  /* The answer's first token came with the prompt. */
  if (made > 1) fprintf(stderr, ", %.1f tokens/s", (made - 1) / (end - prompted));
  fputc('\n', stderr);
  smollm_destroy(model);
}

int main(int argc, char** argv) {
  long most = 256;
  int shows_tokens = 0;
  for (int option; (option = getopt(argc, argv, "n:t")) != -1;) {
    if (option == 'n') {
      char* rest;
      most = strtol(optarg, &rest, 10);
      if (most < 1 || *rest) fail("-n takes a number of 1 or more, not '%s'", optarg);
    } else if (option == 't') {
      shows_tokens = 1;
    } else {
      fail("%s", USAGE);
    }
  }
  if (optind != argc - 1 || !*argv[optind]) fail("%s", USAGE);
  const char* question = argv[optind];
  if (strlen(question) > QUESTION_BYTES) fail("the question is too long: it has more than %d bytes", QUESTION_BYTES);

  const char* path = beside_program("tokenizer.bin");
  const char* problem = load_tokenizer(path);
  if (problem) fail("cannot load %s: %s", path, problem);

  static int32_t prompt[2 * TURN_BYTES];
  int length = encode_turn("system", SYSTEM, prompt);
  length += encode_turn("user", question, prompt + length);
  length += encode_turn("assistant", NULL, prompt + length);
  if (shows_tokens) {
    for (int i = 0; i < length; ++i) printf("%d%c", (int)prompt[i], i + 1 < length ? ' ' : '\n');
    return 0;
  }
  if (length >= CONTEXT) {
    fail("the question is too long: its prompt has %d tokens, and the context has room for %d", length, CONTEXT - 1);
  }
  answer(prompt, length, most);
  return 0;
}
