// Uses every part of the C API, and needs no thread and no file but one in the folder that it is given.
#include <math.h>
#include <string.h>

#include "expect.h"
#include "robot.h"

#define REFUSED(call, status, text) EXPECT((call) == (status) && strstr(robot_last_error(), text))

static robot_model* model;
static float x[7][160], y[7][48], weight[48][160];

static bool total_is(float first, float second) {
  float total[2];
  return !robot_get_state(model, "total", total, sizeof total) && total[0] == first && total[1] == second;
}

static void check_predictions(float scale) {
  EXPECT(!robot_predict(model, 7, x[0], y[0]));
  for (int row = 0; row < 7; ++row) {
    for (int col = 0; col < 48; ++col) {
      float sum = 0;
      for (int k = 0; k < 160; ++k) sum += x[row][k] * scale * ((col * 160 + k) % 7 - 3);
      for (int other = 0; other < 7; ++other) sum += x[other][col];
      EXPECT(y[row][col] == sum);
    }
  }
}

static void check_arguments(void) {
  int64_t counts[4];
  EXPECT(!robot_predict_counts(model, 3, counts) && counts[0] == 480 && counts[1] == 144);
  EXPECT(!robot_collect_counts(model, 3, counts) && counts[0] == 3 && counts[1] == 0 && counts[2] == 1);
  REFUSED(robot_predict_counts(model, 3, NULL), ROBOT_BAD_ARGUMENT, "null");
  REFUSED(robot_predict_counts(model, INT64_MAX / 8, counts), ROBOT_BAD_ARGUMENT, "too large");
  REFUSED(robot_predict(model, 2, x[0], x[1] + 159), ROBOT_BAD_ARGUMENT, "overlaps x");
  REFUSED(robot_predict(model, 1, x[0], (float*)((char*)y + 1)), ROBOT_BAD_ARGUMENT, "aligned");
  REFUSED(robot_predict_reserve(model, -1), ROBOT_BAD_ARGUMENT, "negative");
  REFUSED(robot_predict_reserve(NULL, 1), ROBOT_BAD_ARGUMENT, "model");
  REFUSED(robot_reset_state(NULL), ROBOT_BAD_ARGUMENT, "model");
  const int64_t huge = INT64_MAX / 64;
  REFUSED(robot_sum_below(model, &huge, counts), ROBOT_OUT_OF_MEMORY, "memory");
  robot_destroy(NULL);
}

static void check_sizes_that_depend_on_data(void) {
  const float values[] = {3, -1, 1, 0, 2};
  float kept[3] = {0};
  int64_t shape[1], size, places[1], places_shape[2];
  REFUSED(robot_collect(model, 5, values, kept, 2, shape, &size, places, 1, places_shape), ROBOT_TOO_SMALL, "3 elements");
  EXPECT(shape[0] == 3 && places_shape[0] == 1 && places_shape[1] == 1 && kept[0] == 0 && total_is(1, 2));
  REFUSED(robot_collect(model, 5, values, NULL, 0, shape, &size, NULL, 0, places_shape), ROBOT_TOO_SMALL, "capacity is 0");
  REFUSED(robot_collect(model, 5, values, kept, -1, shape, &size, places, 1, places_shape), ROBOT_BAD_ARGUMENT, "capacity");
  REFUSED(robot_collect(model, 5, values, NULL, 3, shape, &size, places, 1, places_shape), ROBOT_BAD_ARGUMENT, "null");
  REFUSED(robot_collect(model, 5, values, kept, 3, NULL, &size, places, 1, places_shape), ROBOT_BAD_ARGUMENT, "shape");
  EXPECT(!robot_collect(model, 5, values, kept, 3, shape, &size, places, 1, places_shape));
  EXPECT(kept[0] == 1 && kept[1] == 2 && kept[2] == 3 && size == 5 && places[0] == 1 && total_is(7, 2));
}

static void check_trips(void) {
  float level = 0x1p40f, result;
  EXPECT(!robot_settle(model, &level, &result) && result == 1 && total_is(8, 3));
  level = 0x1p41f;
  REFUSED(robot_settle(model, &level, &result), ROBOT_TOO_MANY_TRIPS, "robot.py:28");
  level = INFINITY;
  REFUSED(robot_settle(model, &level, &result), ROBOT_TOO_MANY_TRIPS, "40 trips");
  EXPECT(total_is(8, 3));
}

static void check_state(const char* path) {
  robot_state_info info = {0};
  for (int index = 0; index < ROBOT_STATE_COUNT && info.rank != 2; ++index) EXPECT(!robot_describe_state(model, index, &info));
  EXPECT(!strcmp(info.name, "weight") && !strcmp(info.dtype, "float32") && info.bytes == sizeof weight);
  EXPECT(info.shape[0] == 48 && info.shape[1] == 160 && ROBOT_STATE_COUNT == 3);
  REFUSED(robot_describe_state(model, ROBOT_STATE_COUNT, &info), ROBOT_BAD_INDEX, "has 3");
  REFUSED(robot_get_state(model, "wait", weight, sizeof weight), ROBOT_BAD_ARGUMENT, "`wait`");
  REFUSED(robot_get_state(model, NULL, weight, sizeof weight), ROBOT_BAD_ARGUMENT, "name");
  REFUSED(robot_set_state(model, "weight", weight, 8), ROBOT_BAD_ARGUMENT, "30720 bytes");
  REFUSED(robot_set_state(model, "weight", NULL, sizeof weight), ROBOT_BAD_ARGUMENT, "null");

  EXPECT(!robot_get_state(model, "weight", weight, sizeof weight));
  for (int i = 0; i < 48 * 160; ++i) weight[i / 160][i % 160] *= 2;
  EXPECT(!robot_set_state(model, "weight", weight, sizeof weight));
  check_predictions(2);
  unsigned char flags[] = {0, 200};
  EXPECT(!robot_set_state(model, "is_on", flags, 2) && !robot_get_state(model, "is_on", flags, 2) && flags[1] == 1);

  EXPECT(!robot_save(model, path) && !robot_reset_state(model) && total_is(1, 2));
  check_predictions(1);
  EXPECT(!robot_load_state(model, path) && total_is(8, 3));
  check_predictions(2);
  REFUSED(robot_load_state(model, NULL), ROBOT_BAD_ARGUMENT, "path");
  EXPECT(!robot_reset_state(model) && total_is(1, 2));
}

int main(int count, char** arguments) {
  char path[4096];
  snprintf(path, sizeof path, "%s/state.safetensors", arguments[count - 1]);
  for (int i = 0; i < 7 * 160; ++i) x[i / 160][i % 160] = i % 11 - 5;
  if (robot_create(NULL, &model) == ROBOT_WRONG_CPU) {
    puts(robot_last_error());
    REFUSED(robot_predict(model, 7, x[0], y[0]), ROBOT_BAD_ARGUMENT, "model");
    robot_destroy(model);
    return 0;
  }
  check_predictions(1);
  check_arguments();
  check_sizes_that_depend_on_data();
  check_trips();
  check_state(path);
  robot_destroy(model);
  puts(robot_instruction_set());
  return 0;
}
