"""Files of named arrays: MindSpore's `.ckpt`, and safetensors."""
