"""The C interface that every export shares. Programs are compiled against it, so nothing here may ever change."""

from __future__ import annotations

from enum import IntEnum

from lanewise import lang
from lanewise.contract.geometry import PLACEMENT_FIELDS
from lanewise.lang import Ptr, i32, i64, u8, u64

VERSION = 1
AXES = 6
MAX_THREADS = 1024


class Status(IntEnum):
    OK = 0
    INVALID_BINDING = 1
    UNSUPPORTED_TARGET = 2
    EXECUTION_FAILED = 3
    OUTPUT_TOO_SMALL = 4


# No dtype is 0, so a spec that was only zeroed is refused.
DTYPE_CODES = {
    "float64": 1,
    "float32": 2,
    "float16": 3,
    "bfloat16": 4,
    "float8_e4m3fn": 5,
    "float8_e5m2": 6,
    "int8": 7,
    "uint8": 8,
    "int16": 9,
    "uint16": 10,
    "int32": 11,
    "uint32": 12,
    "int64": 13,
    "uint64": 14,
    "bool": 15,
}

StatusRecord = lang.Record(code=i32, message=Ptr[u8])
Spec = lang.Record(dtype=i32, rank=i32, shape=lang.Array(i64, AXES), strides=lang.Array(i64, AXES))
# Both `lanewise_input` and `lanewise_output`, which differ only in `const`.
Buffer = lang.Record(data=Ptr[u8], bytes=u64, spec=Ptr[Spec])

Plane = lang.Record(data=Ptr[u8], bytes=u64, stride=i64)
Frame = lang.Record(width=i32, height=i32, planes=lang.Array(Plane, 3))
Geometry = lang.Record(width=i32, height=i32, **dict.fromkeys(PLACEMENT_FIELDS, i32))
Head = lang.Record(data=Ptr[u8], bytes=u64)
Threads = lang.Record(count=i32, parallel_for=Ptr[u8], user=Ptr[u8])

# Whichever header comes first declares the enum, so a later code is a macro.
_STATUSES = ",\n".join(f"    LANEWISE_{each.name} = {each.value}" for each in Status if each < Status.OUTPUT_TOO_SMALL)
_DTYPES = ",\n".join(f"    LANEWISE_{name.upper()} = {code}" for name, code in DTYPE_CODES.items())

DECLARATIONS = f"""\
#ifndef LANEWISE_INTERFACE_VERSION
#define LANEWISE_INTERFACE_VERSION {VERSION}

enum {{
{_STATUSES}
}};

enum {{
{_DTYPES}
}};

/* `message` is never null, and lasts as long as the code does. Do not free it. */
typedef struct lanewise_status {{
    int32_t code;
    const char *message;
}} lanewise_status;

/* Strides count bytes. The stride of an axis of length 0 or 1 is ignored. */
typedef struct lanewise_spec {{
    int32_t dtype;
    int32_t rank;
    int64_t shape[{AXES}];
    int64_t strides[{AXES}];
}} lanewise_spec;

/* `data` is element zero. `bytes` is the room from the lowest element on, which is `data` unless a stride is negative.
   `spec` says how your buffer is laid out, to have that checked. Null means that it is laid out as exported. */
typedef struct lanewise_input {{
    const void *data;
    size_t bytes;
    const lanewise_spec *spec;
}} lanewise_input;

typedef struct lanewise_output {{
    void *data;
    size_t bytes;
    const lanewise_spec *spec;
}} lanewise_output;

#elif LANEWISE_INTERFACE_VERSION != {VERSION}
#error "This file includes exports with different interface versions. Export them with one release of Lanewise."
#endif

#define LANEWISE_OUTPUT_TOO_SMALL {Status.OUTPUT_TOO_SMALL.value}
"""

FRAME_DECLARATIONS = f"""\
#ifndef LANEWISE_FRAME_TYPES
#define LANEWISE_FRAME_TYPES

/* `data` is the top row. `stride` counts the bytes from one row to the next: 0 for rows with no gaps, or below 0 for
   a picture that is stored bottom up. `bytes` is the room from the lowest row on. */
typedef struct lanewise_plane {{
    const void *data;
    size_t bytes;
    int64_t stride;
}} lanewise_plane;

/* If the planes of a YUV format follow one another in one buffer, give that as the first and leave the others null. */
typedef struct lanewise_frame {{
    int32_t width, height;
    lanewise_plane planes[3];
}} lanewise_frame;

/* The source was resized to `scaled_width` by `scaled_height`, and put at (`left`, `top`) on a canvas of `width` by
   `height`. Boxes and points are moved by (`source_x`, `source_y`): for a crop, set those to its corner. */
typedef struct lanewise_geometry {{
    int32_t width, height;
    int32_t source_x, source_y, source_width, source_height;
    int32_t left, top, scaled_width, scaled_height;
}} lanewise_geometry;

/* One of the model's outputs, and its exact size. */
typedef struct lanewise_head {{
    const void *data;
    size_t bytes;
}} lanewise_head;

/* An input or output of the model. `index` is its place in the engine's list, or -1 if the export had no model. */
typedef struct lanewise_port {{
    const char *name;
    int32_t index;
    int32_t dtype;
    int32_t item_bytes;
    int32_t rank;
    int64_t shape[{AXES}];
}} lanewise_port;

typedef void (*lanewise_task)(void *job, int32_t index);

/* `parallel_for` calls `task(job, index)` once for each index below `tasks`, in any order and on any threads, and
   returns when all have finished. It must not throw. `tasks` is at most `count`, which is from 1 to {MAX_THREADS}. */
typedef struct lanewise_threads {{
    int32_t count;
    void (*parallel_for)(void *user, int32_t tasks, lanewise_task task, void *job);
    void *user;
}} lanewise_threads;

#endif
"""


def scratch_macro(name: str) -> str:
    return f"LANEWISE_{name.upper()}_SCRATCH_FOR"


def entry_symbol(name: str) -> str:
    return f"lanewise_{name}_run"
