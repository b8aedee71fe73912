"""GPUs and their stand-ins. Nothing here is imported until a device is asked for."""
