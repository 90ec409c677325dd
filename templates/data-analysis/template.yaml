description: Tables, statistics, charts and documents in Python, with Bash, JavaScript and TypeScript
aliases: [code-interpreter-v1]
# Locked from requirements.in by `make template-lock`.
requirements: requirements.txt
preload: [numpy, pandas, matplotlib.pyplot, PIL.Image]
kernels: [javascript, typescript]
env:
  # uv would trust only the authorities that it was built with, and not the sandbox's.
  UV_SYSTEM_CERTS: "1"
