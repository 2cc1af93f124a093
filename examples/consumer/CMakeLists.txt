# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/consumer
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES CXX)

find_package(sdpa 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE sdpa::sdpa)
