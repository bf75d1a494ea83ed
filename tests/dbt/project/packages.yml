packages:
  - local: kit
