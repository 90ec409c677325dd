description: All of data-analysis, with a desktop, Chromium, a terminal, a file manager and Playwright
extends: ../data-analysis
# Locked from requirements.in by `make template-lock`.
requirements: requirements.txt
files: {files: /opt/desktop}
setup: bash -e /opt/desktop/set-up.sh
env:
  CELLBRIDGE_DESKTOP: /opt/desktop/bin/desktop-session
  DISPLAY: ":0"
  DBUS_SESSION_BUS_ADDRESS: unix:abstract=desktop-bus
  XDG_CONFIG_DIRS: /opt/desktop/xdg:/etc/xdg
  XDG_DATA_DIRS: /opt/desktop/share:/usr/local/share:/usr/share
  XDG_CURRENT_DESKTOP: XFCE
  # No accessibility bus runs, and GTK would wait for one.
  NO_AT_BRIDGE: "1"
