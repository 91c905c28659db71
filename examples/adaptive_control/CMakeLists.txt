# `mscc compile arm.py -o arm ...` comes first; docs/control_loop.md has the whole command.
cmake_minimum_required(VERSION 3.16)
project(control LANGUAGES CXX)

add_subdirectory(arm)
add_executable(control main.cpp)
target_compile_features(control PRIVATE cxx_std_17)
target_link_libraries(control PRIVATE arm::arm)
