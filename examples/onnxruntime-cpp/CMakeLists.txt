# lanewise export --model yolo11n.onnx --source rgb --name detector --tier avx2 --output exports
# cmake -B build -DCMAKE_PREFIX_PATH=PATH/TO/ONNXRUNTIME && cmake --build build
# build/detect yolo11n.onnx 0.25 0.45 photo.ppm
cmake_minimum_required(VERSION 3.18)
project(detect CXX)

include(exports/lanewise_detector.cmake)

# The archives of ONNX Runtime's releases, and the packages of conda-forge and Debian, each have their own layout.
find_path(ORT_INCLUDE onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)
find_package(OpenMP)

add_executable(detect detect.cpp)
target_compile_features(detect PRIVATE cxx_std_17)
target_include_directories(detect SYSTEM PRIVATE ${ORT_INCLUDE})
target_link_libraries(detect PRIVATE lanewise::detector ${ORT_LIBRARY} $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
