"""What MindSpore has for choosing and tuning a device. A setting that changes no result does nothing."""
