description: Tables, statistics and charts in Python, with Bash, JavaScript and TypeScript
aliases: [code-interpreter-v1]
# Locked from requirements.in by `make template-lock`.
requirements: requirements.txt
preload: [numpy, pandas, matplotlib.pyplot, PIL.Image]
kernels: [javascript, typescript]
