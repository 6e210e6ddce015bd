cmake_minimum_required(VERSION 3.24)
project(matgpu_examples C)
find_package(matgpu 0.1 REQUIRED)

add_executable(list list.c)
target_link_libraries(list PRIVATE matgpu::matgpu)

if(TARGET matgpu::static)
  add_executable(list-static list.c)
  target_link_libraries(list-static PRIVATE matgpu::static)
endif()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_executable(sum sum.cu)
  target_link_libraries(sum PRIVATE matgpu::matgpu)
endif()
