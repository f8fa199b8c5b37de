# With the shim's CMake package. Only the library names the shim.
cmake_minimum_required(VERSION 3.17)
project(devices C)

find_package(CudaShim 0.1 REQUIRED)

add_library(devices SHARED devices.c)
target_link_libraries(devices PRIVATE CudaShim::cuda_shim CudaShim::headers)

add_executable(program main.c)
target_link_libraries(program PRIVATE devices)
set_target_properties(program PROPERTIES OUTPUT_NAME devices)
