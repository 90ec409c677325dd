# The environment that every template starts with, and the kernels that a recipe can ask for by name.

env:
  PATH: /.cellbridge/bin:/opt/venv/bin:/opt/node/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  HOME: /home/user
  USER: user
  LOGNAME: user
  SHELL: /bin/bash
  LANG: C.UTF-8
  VIRTUAL_ENV: /opt/venv
  PIP_DISABLE_PIP_VERSION_CHECK: "1"
  MPLCONFIGDIR: /var/cache/matplotlib
  NODE_PATH: /opt/node/lib/node_modules
  NPM_CONFIG_PREFIX: /opt/node

kernels:
  python:
    display_name: Python
    aliases: [py, python3]
    argv: [/opt/venv/bin/python, -P, -m, cellbridge_kernel, -f, "{connection_file}"]
    native: true
    interrupt_by_message: true
    from_zygote: true
    checkpoints: true
    listed_at_start: true

  bash:
    display_name: Bash
    aliases: [sh, shell]
    argv: [/.cellbridge/bin/driver, -f, "{connection_file}", --,
           /bin/sh, /.cellbridge/drivers/bash/start.sh]
    native: true
    interrupt_by_message: true

  javascript:
    display_name: JavaScript
    aliases: [js, node]
    argv: [/.cellbridge/bin/driver, -f, "{connection_file}", --,
           node, --no-force-async-hooks-checks, /.cellbridge/drivers/node/main.js, javascript]
    needs: {node: nodejs}
    npm: [acorn@8.19.2, acorn-walk@8.3.5]
    native: true
    interrupt_by_message: true
    listed_at_start: true

  typescript:
    display_name: TypeScript
    aliases: [ts]
    argv: [/.cellbridge/bin/driver, -f, "{connection_file}", --,
           node, --no-force-async-hooks-checks, /.cellbridge/drivers/node/main.js, typescript]
    needs: {node: nodejs}
    npm: [acorn@8.19.2, acorn-walk@8.3.5, typescript@5.9.3]
    native: true
    interrupt_by_message: true
