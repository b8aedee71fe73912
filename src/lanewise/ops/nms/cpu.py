"""NMS's CPU kernel."""

from __future__ import annotations

from lanewise import lang
from lanewise.authoring import Call, Plan, Program
from lanewise.lang import f32, i32, i64
from lanewise.ops.nms.rotated import hull, rotated_box
from lanewise.ops.nms.suppression import suppress
from lanewise.ops.nms.workspace import Workspace

_Constants = lang.Record(iou=f32)


def program(plan: Plan[None]) -> Program:
    params = plan.request.params
    return Program(kernel, (len(plan.request.inputs) == 3, params.rotated), _Constants.pack(iou=params.iou))


def kernel(call: Call, has_classes: bool, rotated: bool) -> None:
    boxes, scores, index = call.input(0, f32), call.input(1, f32), call.output(0, i64)
    total, capacity = boxes.shape[0], index.shape[0]
    space = Workspace(call.shared, total, total, rotated=rotated)

    def numbers_of(row: lang.Value) -> list[lang.Value]:
        return [boxes.at(row, column)[0] for column in range(4 + rotated)]

    finite = lang.var(i64, 0)
    with lang.loop(total) as row:
        score = scores.at(row)[0]
        lang.next_iteration(~lang.is_finite(score))
        space.keys[finite.value] = lang.score_key(score, row)
        finite.value += lang.all_true(lang.is_finite(f32.x(4 + rotated)(numbers_of(row)))).to(i64)
    lang.sort_keys(space.keys, space.spare, finite.value)

    with lang.loop(finite.value) as rank:
        row = lang.key_position(space.keys[rank])
        numbers = numbers_of(row)
        if rotated:
            shape = rotated_box(*numbers)
            space.put_shape(rank, shape)
            numbers = list(hull(shape))
        space.put(rank, f32.x(4)(numbers), call.input(2, i32).at(row)[0] if has_classes else 0)
    survivors = suppress(space, finite.value, call.constants(_Constants).iou, capacity)

    count = lang.minimum(survivors, capacity)
    with lang.loop(count) as k:
        index.data[k] = lang.key_position(space.keys[space.kept[k]])
    lang.zero_bytes(index.data + count, (capacity - count) * i64.size)
    summary = call.output(1, i64).data
    summary[0], summary[1], summary[2] = count, (survivors > capacity).to(i64), total - finite.value
