"""What an operation's `cuda` target is made of. docs/adding-an-operation.md is the guide."""

from lanewise.authoring.device.call import DeviceCall, is_aligned
from lanewise.authoring.device.elementwise import DeviceWalk, DeviceWalkLayout, device_walk, plan_device_walk
from lanewise.authoring.device.program import DeviceProgram, Step
from lanewise.authoring.device.route import Route

__all__ = [
    "DeviceCall",
    "DeviceProgram",
    "DeviceWalk",
    "DeviceWalkLayout",
    "Route",
    "Step",
    "device_walk",
    "is_aligned",
    "plan_device_walk",
]
