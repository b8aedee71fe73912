"""What an operation's `cuda` target is made of. docs/adding-an-operation.md is the guide."""

from lanewise.authoring.device.call import DeviceCall, is_aligned
from lanewise.authoring.device.cooperation import ScratchMap, claim_slots, list_and_block, zero_together
from lanewise.authoring.device.elementwise import DeviceWalk, DeviceWalkLayout, device_walk, plan_device_walk
from lanewise.authoring.device.keys import KeyList, KeyListLayout, plan_key_lists
from lanewise.authoring.device.program import DeviceProgram, Step
from lanewise.authoring.device.route import Route

__all__ = [
    "DeviceCall",
    "DeviceProgram",
    "DeviceWalk",
    "DeviceWalkLayout",
    "KeyList",
    "KeyListLayout",
    "Route",
    "ScratchMap",
    "Step",
    "claim_slots",
    "device_walk",
    "is_aligned",
    "list_and_block",
    "plan_device_walk",
    "plan_key_lists",
    "zero_together",
]
