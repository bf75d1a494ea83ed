name: kit
models:
  kit:
    +schema: kit
