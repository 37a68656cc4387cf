cmake_minimum_required(VERSION 3.20)
project(manual C CXX)
add_executable(solver solver.c)
