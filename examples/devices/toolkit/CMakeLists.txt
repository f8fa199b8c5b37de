# A project that has never heard of the shim. docs/linking.md builds it against the shim as it is.
cmake_minimum_required(VERSION 3.17)
project(devices C)

find_package(CUDAToolkit REQUIRED)

add_library(devices SHARED ../devices.c)
target_link_libraries(devices PRIVATE CUDA::cuda_driver)

add_executable(program ../main.c)
target_link_libraries(program PRIVATE devices)
set_target_properties(program PROPERTIES OUTPUT_NAME devices)
