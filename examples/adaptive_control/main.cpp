// A 100 Hz control loop that learns as it runs, and goes on from there after a restart: control STATE_FILE
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <filesystem>

#include "arm.hpp"

constexpr float kTick = 0.01f;
constexpr int kTicksPerRound = 500, kRounds = 4, kRemembered = 512;

// Stands in for the hardware. The controller knows nothing of its load or its friction.
struct Plant {
  std::array<float, 2> state = {0, 1.25f};

  float apply(float torque) {
    auto& [angle, speed] = state;
    const float acceleration = torque - 6 * std::sin(angle) - 1.5f * speed;
    speed += kTick * acceleration;
    angle += kTick * speed;
    return acceleration;
  }
};

// The latest measurements, in a ring.
struct Memory {
  float states[kRemembered * 2], torques[kRemembered], accelerations[kRemembered];
  int64_t added = 0;

  void add(std::array<float, 2> state, float torque, float acceleration) {
    const int64_t at = added++ % kRemembered;
    std::copy(state.begin(), state.end(), states + 2 * at);
    torques[at] = torque;
    accelerations[at] = acceleration;
  }
};

void run(const char* state_file) {
  arm::Model model;  // With the weights that are embedded in the library.
  if (std::filesystem::exists(state_file)) model.load_state(state_file);
  int64_t lessons[1];
  model.get_state("lessons", lessons);
  std::printf("starting after %lld lessons\n", static_cast<long long>(lessons[0]));

  // After this, neither entry allocates.
  model.act_reserve();
  model.learn_reserve(kRemembered);

  Plant plant;
  Memory memory;
  for (int round = 0; round < kRounds; ++round) {
    float squares = 0;
    for (int tick = round * kTicksPerRound; tick < (round + 1) * kTicksPerRound; ++tick) {
      const float phase = 1.25f * kTick * tick;
      const float goal[] = {std::sin(phase), 1.25f * std::cos(phase), -1.25f * 1.25f * std::sin(phase)};
      const auto state = plant.state;
      float torque, loss;
      model.act(state, goal, torque);
      memory.add(state, torque, plant.apply(torque));
      squares += (state[0] - goal[0]) * (state[0] - goal[0]);

      const int64_t count = std::min<int64_t>(memory.added, kRemembered);
      if (tick % 5 == 4) model.learn(count, {memory.states, 2 * count}, {memory.torques, count}, {memory.accelerations, count}, loss);
    }
    model.save(state_file);  // A crash or a power cut leaves the old file or the new one.
    std::printf("round %d: off by %.1f degrees\n", round + 1, std::sqrt(squares / kTicksPerRound) * 57.3f);
  }
}

int main(int count, char** arguments) {
  if (count != 2) return std::fprintf(stderr, "usage: %s STATE_FILE\n", arguments[0]), 2;
  try {
    run(arguments[1]);
  } catch (const std::exception& error) {
    return std::fprintf(stderr, "%s\n", error.what()), 1;
  }
}
