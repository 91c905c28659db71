// Two libraries in one program, through their C++ wrappers, and from several threads.
#include <dirent.h>

#include <array>
#include <thread>
#include <vector>

#include "expect.h"
#include "lone.hpp"
#include "robot.hpp"

// The number of this process's threads.
static int thread_count() {
  int count = 0;
  DIR* const tasks = opendir("/proc/self/task");
  while (const dirent* task = readdir(tasks)) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

template <class Call>
static bool throws(int code, const char* text, Call call) {
  try {
    call();
  } catch (const robot::Error& error) {
    return error.code() == code && std::string(error.what()).find(text) != std::string::npos;
  }
  return false;
}

static void check_threads_option() {
  const std::vector<float> x(1 << 21, 3);
  std::vector<float> y(x.size());
  lone::Model lone;
  lone.delete_reserve(x.size());
  lone.delete_(x.size(), x, y);
  EXPECT(y.back() == 9 && thread_count() == 1);
  robot::Model().predict_reserve(1);
  EXPECT(thread_count() == 3);
}

static void check_wrapper(const std::string& path) {
  robot::Model first;
  float result, total[2];
  first.settle(6.0f, result);
  EXPECT(result == 0.75f);
  first.save(path);
  robot::Model model = std::move(first);
  EXPECT(throws(ROBOT_BAD_ARGUMENT, "model", [&] { first.reset_state(); }));

  model.set_state("total", std::array{5.0f, 6.0f});
  model.get_state("total", total);
  EXPECT(total[1] == 6);
  robot::Model(path).get_state("total", total);
  EXPECT(total[1] == 3);

  const float values[] = {2, -1, 1};
  std::vector<float> kept(5);
  std::array<int64_t, 2> places, places_shape;
  int64_t count, size;
  model.collect(3, {values, 3}, kept, count, size, places, places_shape);
  EXPECT(count == 2 && kept[0] == 1 && kept[1] == 2 && places_shape[0] == 1 && places[0] == 1);

  EXPECT(throws(ROBOT_BAD_ARGUMENT, "levels must have 4 elements, not 3", [&] { model.slopes(4, values, kept); }));
  EXPECT(throws(ROBOT_BAD_ARGUMENT, "3 elements, not 5", [&] { model.slopes(3, values, kept); }));
  EXPECT(throws(ROBOT_BAD_ARGUMENT, "2 elements, not 1", [&] { model.collect(3, values, kept, count, size, places, places[0]); }));
  EXPECT(throws(ROBOT_BAD_ARGUMENT, "holds float32", [&] { model.set_state("total", std::array{1, 2}); }));
  EXPECT(throws(ROBOT_TOO_MANY_TRIPS, "trips", [&] { model.settle(1e30f, result); }));
  EXPECT(throws(ROBOT_BAD_FILE, "absent", [&] { robot::Model("absent"); }));
}

// Each has a state and an error of its own, while all want the pool.
static void check_models_on_threads() {
  std::vector<std::thread> threads;
  for (int own = 1; own <= 4; ++own) {
    threads.emplace_back([own] {
      robot::Model model;
      const std::vector<float> x(200 * 64, own);
      std::vector<float> product(64 * 64);
      const std::string name = "absent " + std::to_string(own);
      float result, total[2];
      for (int round = 0; round < 50 * own; ++round) {
        EXPECT(robot_get_state(model.native_handle(), name.c_str(), total, 8));
        model.gram(200, 64, x, product);
        model.settle(3.0f, result);
        EXPECT(product == std::vector<float>(64 * 64, 200 * own * own));
        EXPECT(robot_last_error() == "the model has no weight `" + name + "`");
      }
      model.get_state("total", total);
      EXPECT(total[0] == 1 + 50 * own);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

int main(int count, char** arguments) {
  check_threads_option();
  check_wrapper(arguments[count - 1]);
  check_models_on_threads();
}
