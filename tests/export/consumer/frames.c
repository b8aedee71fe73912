/* Valid C and C++. For each record on standard input, writes the geometry, the tensor and the results.
   A record is the width and height, the score and iou, a dense frame, and the model's one output. */
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "lanewise_camera.h"

enum { THREADS = 3 };

static void backwards(void *user, int32_t tasks, lanewise_task task, void *job) {
    *(int32_t *)user = tasks;
    while (tasks--) task(job, tasks);
}

static void *take(size_t bytes) {
    void *data = malloc(bytes);
    if (fread(data, 1, bytes, stdin) != bytes) exit(100);
    return data;
}

static void check(lanewise_status status) {
    fputs(status.message, stderr);
    if (status.code != LANEWISE_OK) exit(status.code);
}

int main(void) {
    static lanewise_camera_results results;
    static float tensor[LANEWISE_CAMERA_TENSOR_BYTES / sizeof(float)];
    static char scratch[LANEWISE_CAMERA_SCRATCH_FOR(THREADS)];
    const lanewise_port *port = lanewise_camera_heads;
    size_t head_bytes = (size_t)(port->shape[1] * port->shape[2] * port->item_bytes);
    int32_t size[2], tasks = 0;
    lanewise_threads threads = {THREADS, backwards, &tasks};
#ifdef _WIN32
    _setmode(0, _O_BINARY), _setmode(1, _O_BINARY);
#endif
    while (fread(size, sizeof size, 1, stdin) == 1) {
        size_t frame_bytes = (size_t)size[0] * (size_t)size[1] * 3 / 2;
        double *thresholds = (double *)take(2 * sizeof(double));
        lanewise_frame frame = {size[0], size[1], {{take(frame_bytes), frame_bytes, 0}}};
        lanewise_head head = {take(head_bytes), head_bytes};
        lanewise_geometry geometry;
        check(lanewise_camera_preprocess(&frame, tensor, sizeof tensor, &geometry, scratch, sizeof scratch, &threads));
        check(lanewise_camera_decode(&head, 1, &geometry, thresholds[0], thresholds[1], &results, scratch,
                                     sizeof scratch, NULL));
        fwrite(&geometry, sizeof geometry, 1, stdout);
        fwrite(tensor, sizeof tensor, 1, stdout);
        fwrite(results.xyxy, sizeof results.xyxy[0], (size_t)results.count, stdout);
        fwrite(results.score, sizeof results.score[0], (size_t)results.count, stdout);
    }
    return tasks == THREADS ? 0 : 101;
}
