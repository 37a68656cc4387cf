# A library, built twice, and two programs that each have a `describe` of their own.
cmake_minimum_required(VERSION 3.20)
project(shapes C CXX)

add_library(area STATIC lib/area.c lib/unused.c)
add_library(area_shared SHARED lib/area.c lib/unused.c)
target_compile_definitions(area PRIVATE "UNIT=\"square metres\"")
target_compile_definitions(area_shared PRIVATE "UNIT=\"square metres\"")
include_directories(lib)

add_executable(app app/main.c app/describe.c app/banner.cpp)
add_executable(selftest tests/main.c tests/describe.c)
target_link_libraries(app area)
target_link_libraries(selftest area)
