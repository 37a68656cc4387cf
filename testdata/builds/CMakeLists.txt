# Builds MAIN against a library of SOURCES, knowing nothing of kerf.

cmake_minimum_required(VERSION 3.20)
project(builds C)

add_library(parts ${SOURCES})
target_link_libraries(parts PUBLIC m)
add_executable(program ${MAIN})
target_link_libraries(program parts)

if(WITH_OPENMP)
    find_package(OpenMP REQUIRED)
    target_link_libraries(parts PUBLIC OpenMP::OpenMP_C)
endif()
