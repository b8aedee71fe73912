// Finds objects in photos of any size with one export and ONNX Runtime. CMakeLists.txt has the commands.
// It serves any detector whose canvas is fixed and whose input and outputs are float32.
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <onnxruntime_cxx_api.h>

#include "lanewise_detector.h"

namespace {

void check(lanewise_status status) {
    if (status.code != LANEWISE_OK) throw std::runtime_error(status.message);
}

// Any pool will do. Without OpenMP, this is a plain loop.
void parallel_for(void *, int32_t tasks, lanewise_task task, void *job) {
#pragma omp parallel for num_threads(tasks)
    for (int32_t index = 0; index < tasks; index++) task(job, index);
}

class Detector {
public:
    explicit Detector(const std::filesystem::path &model) : session_(environment_, model.c_str(), Ort::SessionOptions()) {
        for (const lanewise_port &head : lanewise_detector_heads) output_names_.push_back(head.name);
    }

    const lanewise_detector_results &operator()(const lanewise_frame &frame, double score, double iou) {
        lanewise_geometry geometry;
        check(lanewise_detector_preprocess(&frame, tensor_.data(), LANEWISE_DETECTOR_TENSOR_BYTES, &geometry,
                                           scratch_.data(), scratch_.size(), &threads_));

        const lanewise_port &port = lanewise_detector_tensor;
        auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
        auto input = Ort::Value::CreateTensor(memory, tensor_.data(), tensor_.size(), port.shape, port.rank);
        auto outputs = session_.Run(Ort::RunOptions(), &port.name, &input, 1, output_names_.data(), output_names_.size());

        std::vector<lanewise_head> heads;
        for (const Ort::Value &output : outputs) {
            size_t bytes = output.GetTensorTypeAndShapeInfo().GetElementCount() * sizeof(float);
            heads.push_back({output.GetTensorData<float>(), bytes});
        }
        check(lanewise_detector_decode(heads.data(), heads.size(), &geometry, score, iou, results_.get(),
                                       scratch_.data(), scratch_.size(), &threads_));
        return *results_;
    }

private:
    Ort::Env environment_;
    Ort::Session session_;
    std::vector<const char *> output_names_;
    lanewise_threads threads_{4, parallel_for, nullptr};
    std::vector<float> tensor_ = std::vector<float>(LANEWISE_DETECTOR_TENSOR_BYTES / sizeof(float));
    std::vector<char> scratch_ = std::vector<char>(LANEWISE_DETECTOR_SCRATCH_FOR(threads_.count));
    std::unique_ptr<lanewise_detector_results> results_ = std::make_unique<lanewise_detector_results>();
};

struct Photo {
    int32_t width = 0, height = 0;
    std::vector<char> rgb;
};

// A stand-in for your camera or image library.
Photo read_ppm(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    std::string kind;
    int white = 0;
    Photo photo;
    file >> kind >> photo.width >> photo.height >> white;
    if (kind != "P6" || white != 255) throw std::runtime_error(path + " is no 8-bit binary PPM file without comments");
    file.ignore();
    photo.rgb.assign(std::istreambuf_iterator<char>(file), {});
    return photo;
}

}  // namespace

int main(int argc, char **argv) try {
    if (argc < 5) throw std::runtime_error("usage: detect MODEL.onnx SCORE IOU PHOTO.ppm...");
    Detector detect(argv[1]);
    for (int number = 4; number < argc; number++) {
        Photo photo = read_ppm(argv[number]);
        lanewise_frame frame{photo.width, photo.height, {{photo.rgb.data(), photo.rgb.size(), 3LL * photo.width}}};
        const lanewise_detector_results &found = detect(frame, std::stod(argv[2]), std::stod(argv[3]));
        for (int k = 0; k < found.count; k++) {
            const float *box = found.xyxy[k];
            std::printf("%s: class %d, score %.9g, box %.9g %.9g %.9g %.9g\n", argv[number], found.class_id[k],
                        found.score[k], box[0], box[1], box[2], box[3]);
        }
    }
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
