# The environment that every template starts with, and the kernels that a recipe can ask for by name.

env:
  PATH: /.cellbridge/bin:/opt/venv/bin:/opt/node/bin:/home/user/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  HOME: /home/user
  USER: user
  LOGNAME: user
  SHELL: /bin/bash
  LANG: C.UTF-8
  VIRTUAL_ENV: /opt/venv
  PIP_DISABLE_PIP_VERSION_CHECK: "1"
  MPLCONFIGDIR: /var/cache/matplotlib
  # DuckDB's allocator would keep freed memory for seconds, over DuckDB's limit and the sandbox's.
  DUCKDB_JE_MALLOC_CONF: dirty_decay_ms:0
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
    argv: [/.cellbridge/bin/driver, /.cellbridge/drivers/bash/bash.json, -f, "{connection_file}"]
    native: true
    interrupt_by_message: true

  javascript:
    display_name: JavaScript
    aliases: [js, node]
    argv: [/.cellbridge/bin/driver, /.cellbridge/drivers/node/javascript.json, -f, "{connection_file}"]
    needs: {node: nodejs}
    npm: [acorn@8.19.2, acorn-walk@8.3.5]
    native: true
    interrupt_by_message: true
    listed_at_start: true

  typescript:
    display_name: TypeScript
    aliases: [ts]
    argv: [/.cellbridge/bin/driver, /.cellbridge/drivers/node/typescript.json, -f, "{connection_file}"]
    needs: {node: nodejs}
    npm: [acorn@8.19.2, acorn-walk@8.3.5, typescript@5.9.3]
    native: true
    interrupt_by_message: true

  ruby:
    display_name: Ruby
    aliases: [rb]
    argv: [/.cellbridge/bin/driver, /.cellbridge/drivers/ruby/ruby.json, -f, "{connection_file}"]
    needs: {ruby: ruby}
    native: true
    interrupt_by_message: true

  cpp:
    display_name: C++
    aliases: [c++]
    argv: [/.cellbridge/bin/driver, /.cellbridge/drivers/cpp/cpp.json, -f, "{connection_file}"]
    needs: {g++: g++}
    packages: [cppyy-backend==1.15.3, cppyy-cling==6.32.8]
    # Loading Cling precompiles the standard headers, which it would otherwise do in each sandbox.
    setup: |
      EXTRA_CLING_ARGS=-O2 python -c 'from cppyy_backend import loader; loader.load_cpp_backend()'
    env: {EXTRA_CLING_ARGS: -O2, CLING_REBUILD_PCH: "0"}
    native: true
    interrupt_by_message: true

  r:
    display_name: R
    argv: [R, --no-echo, -e, "IRkernel::main()", --args, "{connection_file}"]
    needs: {R: r-cran-irkernel, /usr/lib/R/site-library/IRkernel: r-cran-irkernel}
    # install.packages() asks no questions if a library can be written to.
    setup: mkdir -p /opt/R && chmod 1777 /opt/R
    env: {R_LIBS_USER: /opt/R}
    startup_code: |
      local(envir = attach(NULL, name = "cellbridge"), {
        .cell_before <- new.env()
        .cell_text <- function(hex) {
          starts <- seq_len(nchar(hex) / 2) * 2 - 1
          if (hex == "") "" else rawToChar(as.raw(strtoi(substring(hex, starts, starts + 1), 16L)))
        }
        .cell_put <- function(name, value) {
          if (is.na(value)) Sys.unsetenv(name) else do.call(Sys.setenv, setNames(list(value), name))
        }
        .cell_set <- function(name, value) {
          .cell_before[[.cell_text(name)]] <- Sys.getenv(.cell_text(name), NA)
          invisible(.cell_put(.cell_text(name), .cell_text(value)))
        }
        .cell_restore <- function() {
          for (name in names(.cell_before)) .cell_put(name, .cell_before[[name]])
          rm(list = names(.cell_before), envir = .cell_before)
        }
      })
    set_variable_code: .cell_set("{name_hex}", "{value_hex}")
    restore_variables_code: .cell_restore()

  # Java cannot change its environment, so variables are system properties, as in E2B.
  java:
    display_name: Java
    kernelspec: java
    needs: {jshell: default-jdk-headless}
    packages: [jjava==1.0a8]
    # An interrupt that comes while JShell compiles a statement is lost.
    misses_interrupts: true
    startup_code: |
      System.getenv().forEach(System::setProperty);
      class CellVariables {
          static java.util.Map<String, String> before = new java.util.HashMap<>();
          static String text(String hex) {
              byte[] bytes = java.util.HexFormat.of().parseHex(hex);
              return new String(bytes, java.nio.charset.StandardCharsets.UTF_8);
          }
          static void set(String name, String value) {
              before.put(text(name), System.setProperty(text(name), text(value)));
          }
          static void restore() {
              before.forEach((name, value) -> {
                  if (value == null) System.clearProperty(name);
                  else System.setProperty(name, value);
              });
              before.clear();
          }
      }
    set_variable_code: CellVariables.set("{name_hex}", "{value_hex}");
    restore_variables_code: CellVariables.restore();
