cmake_minimum_required(VERSION 3.12)
project(consumer C CXX)

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 11)
add_compile_options(-Wall -Wextra -pedantic -Werror)

configure_file(consumer.c consumer.cpp COPYONLY)
add_executable(in_c consumer.c)
add_executable(in_cpp "${CMAKE_CURRENT_BINARY_DIR}/consumer.cpp")

foreach(name cast preproc boxdecode)
  include("${CMAKE_CURRENT_SOURCE_DIR}/moved exports/lanewise_${name}.cmake")
  target_link_libraries(in_c PRIVATE lanewise::${name})
  target_link_libraries(in_cpp PRIVATE lanewise::${name})
endforeach()
